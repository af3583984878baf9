#pragma once

// A tensor of any size as a few numbers. python/lockstep/_torch/sketch.py computes the same, and has the reasons.

#include <array>
#include <span>

#include "lockstep/core/host_tensor.hpp"

namespace lockstep::self_check {

using Sketch = std::array<double, 31>;

Sketch sketch_of(std::span<const float> values);
double norm(const Sketch& sketch);
/// Estimates that between the two tensors.
double distance(const Sketch& a, const Sketch& b);

/// Pseudo-random values, of either sign and with a size of 0.5 to 1.5 times `scale`.
HostTensor pattern(const Shape& shape, uint64_t seed, double scale);
/// What stands in for a parameter of zeros.
HostTensor filling(const Shape& shape);

}  // namespace lockstep::self_check
