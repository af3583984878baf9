#pragma once

// Counter-based random numbers: each is a function of a key and an index, so there is no state to save, and no result
// depends on which rank or thread asks. Resumed runs rely on these functions, so they must never change.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "lockstep/core/host_device.hpp"

namespace lockstep {

/// Keeps the streams of one seed apart.
enum class RandomPurpose : uint64_t {
  initialisation = 1,
  shuffle = 2,
  sample = 3,
  synthetic_data = 4,
  holdout = 5,
  step = 6
};

/// Number `index` of the SplitMix64 stream `key`. The result also serves as the key of a further stream.
LOCKSTEP_HOST_DEVICE constexpr uint64_t random_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + ((index + 1) * 0x9E3779B97F4A7C15U);
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

constexpr uint64_t random_key(uint64_t seed, RandomPurpose purpose) {
  return random_bits(random_bits(0, seed), static_cast<uint64_t>(purpose));
}

/// MurmurHash3's finaliser.
LOCKSTEP_HOST_DEVICE constexpr uint32_t mix32(uint32_t bits) {
  bits = (bits ^ (bits >> 16U)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13U)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16U);
}

/// For one number per tensor element: it needs only 32-bit multiplies, which every vector unit has.
LOCKSTEP_HOST_DEVICE constexpr uint32_t random_bits32(uint64_t key, uint32_t index) {
  return mix32(mix32(index + static_cast<uint32_t>(key)) ^ static_cast<uint32_t>(key >> 32U));
}

/// In [0, 1).
constexpr double random_uniform(uint64_t key, uint64_t index) {
  return static_cast<double>(random_bits(key, index) >> 11U) * 0x1p-53;
}

/// Standard normal, by the Box-Muller transform.
inline double random_normal(uint64_t key, uint64_t index) {
  const double radius = std::sqrt(-2 * std::log(1 - random_uniform(key, 2 * index)));
  return radius * std::cos(2 * std::numbers::pi * random_uniform(key, (2 * index) + 1));
}

}  // namespace lockstep
