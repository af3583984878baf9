#pragma once

// IEEE 754's half precision, which files and frozen weights may have.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "lockstep/core/host_device.hpp"

namespace lockstep {

LOCKSTEP_HOST_DEVICE inline float from_f16(uint16_t bits) {
  const uint32_t size = bits & 0x7FFFU;
  // The exponent's bias goes from 15 to 127. That of ∞ and NaN stays all ones.
  const uint32_t wide = (size << 13U) + ((size >= 0x7C00U ? 224U : 112U) << 23U);
  float normal = 0;
  std::memcpy(&normal, &wide, sizeof(normal));
  const float value = size < 0x400U ? static_cast<float>(size) * 0x1p-24F : normal;
  return (bits & 0x8000U) != 0 ? -value : value;
}

/// Rounds to the nearest, and ties to even.
inline uint16_t to_f16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::abs(value);
  if (std::isnan(size)) return 0x7E00;
  if (size >= 65520) return static_cast<uint16_t>(sign + 0x7C00);
  if (size < 0x1p-14F) return static_cast<uint16_t>(sign + std::lrint(size * 0x1p24F));
  uint32_t bits = 0;
  std::memcpy(&bits, &size, sizeof(bits));
  return static_cast<uint16_t>(sign + ((bits - (112U << 23U) + 0xFFFU + ((bits >> 13U) & 1U)) >> 13U));
}

}  // namespace lockstep
