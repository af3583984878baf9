#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace lockstep::standin {

/// What a tensor core takes of a float: 10 bits of its 23, rounded to the nearest.
inline float round_to_tf32(float value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000U) & ~0x1FFFU);
}

}  // namespace lockstep::standin
