#pragma once

#include <array>

namespace lockstep::ops {

// Keys' cubic convolution kernel, for floats and for tensors. PyTorch's `a` is −0.75, and −0.5 when it antialiases.

template <typename Number>
Number cubic_within_one(Number distance, float a) {
  return (((distance * (a + 2)) - (a + 3)) * distance * distance) + 1;
}

template <typename Number>
Number cubic_beyond_one(Number distance, float a) {
  return (((((distance * a) - (5 * a)) * distance) + (8 * a)) * distance) - (4 * a);
}

/// Of the four elements around a point that lies `fraction` past the second.
template <typename Number>
std::array<Number, 4> cubic_weights(Number fraction) {
  constexpr float a = -0.75F;
  return {cubic_beyond_one(fraction + 1, a), cubic_within_one(fraction, a), cubic_within_one(1 - fraction, a),
          cubic_beyond_one(2 - fraction, a)};
}

}  // namespace lockstep::ops
