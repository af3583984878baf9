#pragma once

// A graph cannot raise an error, and integers have no NaN. So a fault among integers becomes a float that is NaN, which
// is added to the loss for the guards to see.

#include <string_view>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

// Each is the type in the origin of the nodes that report it.
inline constexpr std::string_view index_fault = "index check";
inline constexpr std::string_view division_fault = "divisor check";
inline constexpr std::string_view overflow_fault = "overflow check";

/// NaN if any of the bools is true, and else 0. It has no axes.
inline Tensor nan_if_any(Tensor flags) { return 0 / (1 - amax(flags)); }

}  // namespace lockstep::ops
