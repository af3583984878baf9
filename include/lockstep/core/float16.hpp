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

/// Rounds to the nearest, and ties to even.
inline uint16_t to_f16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (std::isnan(size)) return 0x7E00;
  if (size >= 65520) return static_cast<uint16_t>(sign + 0x7C00);
  const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
  return static_cast<uint16_t>(sign + ((exponent + 14) * 1024) + std::lrint(std::ldexp(size, 10 - exponent)));
}

}  // namespace lockstep
