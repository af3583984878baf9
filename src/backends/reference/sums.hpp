#pragma once

#include <functional>
#include <span>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {

using AddTerms = std::function<void(const KernelArguments& arguments, std::span<double> sums)>;

/// A kernel whose output's elements are sums. They start at 0, are kept as doubles, and are rounded once.
Kernel summing_kernel(const KernelRequest& request, AddTerms add_terms);

/// Exact, since a double holds the product of two floats.
inline double product(float a, float b) { return static_cast<double>(a) * b; }

}  // namespace lockstep::reference
