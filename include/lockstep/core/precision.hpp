#pragma once

#include <cstdint>
#include <cstring>

#include "lockstep/core/host_device.hpp"
#include "lockstep/core/tensor_type.hpp"

namespace lockstep {

/// How an f32 tensor's elements are stored. Tensors of other types count as `fp32`. Nothing is computed in `fp16`: only
/// a frozen weight has it, from its file.
enum class Precision { fp32, bf16, fp16 };

inline size_t stored_bytes(const TensorType& type, Precision precision) {
  return precision == Precision::fp32 ? type.bytes() : type.bytes() / 2;
}

/// The upper half of a float.
struct Bf16 {
  uint16_t bits;
};

/// Rounds to the nearest, and ties to even.
LOCKSTEP_HOST_DEVICE inline Bf16 to_bf16(float value) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof(bits));
  // Rounding could turn a NaN into ∞ or 0.
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  const uint32_t rounded = is_nan ? bits | 0x400000U : bits + 0x7FFFU + ((bits >> 16U) & 1U);
  return {static_cast<uint16_t>(rounded >> 16U)};
}

LOCKSTEP_HOST_DEVICE inline float to_float(Bf16 value) {
  const uint32_t bits = uint32_t{value.bits} << 16U;
  float result = 0;
  std::memcpy(&result, &bits, sizeof(result));
  return result;
}

}  // namespace lockstep
