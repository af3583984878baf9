#pragma once

// python/lockstep/_torch/sketch.py computes the same, and has the reasons.

#include <span>

#include "lockstep/core/host_tensor.hpp"
#include "lockstep/core/sketch.hpp"

namespace lockstep::self_check {

Sketch sketch_of(std::span<const float> values);

/// Pseudo-random values, of either sign and with a size of 0.5 to 1.5 times `scale`.
HostTensor pattern(const Shape& shape, uint64_t seed, double scale);
/// What stands in for a parameter of zeros.
HostTensor filling(const Shape& shape);

}  // namespace lockstep::self_check
