#pragma once

// A tensor of any size as a few numbers. python/lockstep/_torch/sketch.py computes the same, and has the reasons.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace lockstep {

/// The tensor is cut into rows of this many values, which are summed with pseudo-random weights.
inline constexpr size_t sketch_width = 31;
using Sketch = std::array<double, sketch_width>;

/// Adds a tensor's `values` from the start of the row `first_row` on. Those beyond ±`largest` count as 0.
void add_to_sketch(Sketch& sketch, std::span<const float> values, size_t first_row,
                   double largest = std::numeric_limits<double>::infinity());
double norm(const Sketch& sketch);
/// Estimates that between the two tensors.
double distance(const Sketch& a, const Sketch& b);

/// Pseudo-random, of either sign, and with a size of 0.5 to 1.5.
float pattern_at(uint64_t index, uint64_t seed);

}  // namespace lockstep
