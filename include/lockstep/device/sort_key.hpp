#pragma once

#include <cstdint>

#include "lockstep/core/host_device.hpp"

namespace lockstep {

/// Turns `Argsort` into an ascending sort of integers that all differ: an element's rank above its position.
struct SortKey {
  /// `word` is the element's bits.
  LOCKSTEP_HOST_DEVICE uint64_t operator()(uint32_t word, int64_t position) const {
    const uint32_t rank = of_floats ? rank_of_float(word) : word ^ sign;
    return (uint64_t{descending ? ~rank : rank} << 32U) | static_cast<uint64_t>(position);
  }

  /// Both zeros have one rank, and so have all NaNs.
  LOCKSTEP_HOST_DEVICE static uint32_t rank_of_float(uint32_t word) {
    const uint32_t magnitude = word & ~sign;
    if (magnitude > infinity) return UINT32_MAX;
    return (word & sign) != 0 ? sign - magnitude : sign + magnitude;
  }

  LOCKSTEP_HOST_DEVICE static int32_t position_in(uint64_t key) { return static_cast<int32_t>(key & UINT32_MAX); }

  static constexpr uint32_t sign = 0x80000000U;
  static constexpr uint32_t infinity = 0x7F800000U;

  bool of_floats;
  bool descending;
};

}  // namespace lockstep
