#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace lockstep {

/// IEEE 754's half precision, which only files have.
inline float from_f16(uint16_t bits) {
  using Limits = std::numeric_limits<float>;
  const float sign = (bits & 0x8000) != 0 ? -1 : 1;
  const int exponent = (bits >> 10) & 0x1F;
  const auto fraction = static_cast<float>(bits & 0x3FF);
  if (exponent == 0x1F) return fraction == 0 ? sign * Limits::infinity() : Limits::quiet_NaN();
  return sign * (exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25));
}

}  // namespace lockstep
