#pragma once

// Eight values at a time, in 16-byte accesses that check no bounds. The first must be a multiple of 8 into a tensor,
// and all must lie within it. The values are fp32 in registers, whatever they are in memory.

#include <cuda_bf16.h>

#include <cstring>

#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/common/values.hpp"

namespace lockstep::cuda {

inline constexpr int wide_lanes = 8;

template <int Count>
struct Floats {
  float values[Count];

  __device__ float& operator[](int lane) { return values[lane]; }
  __device__ const float& operator[](int lane) const { return values[lane]; }
};

using Wide = Floats<wide_lanes>;

/// Rounds both to bf16 in one instruction, as `to_bf16` would. The first is the low half.
__device__ inline uint32_t pack_bf16(float first, float second) {
  const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
  uint32_t word = 0;
  memcpy(&word, &pair, sizeof(word));
  return word;
}

__device__ inline float float_of_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof(value));
  return value;
}

/// A load that may still be on its way. Unpacking waits for it, so a kernel fetches all that it needs first.
struct Fetched {
  uint4 low;
  uint4 high;
  bool is_bf16;

  __device__ Wide unpack() const {
    const auto whole = float_of_bits;
    if (!is_bf16) {
      return {{whole(low.x), whole(low.y), whole(low.z), whole(low.w), whole(high.x), whole(high.y), whole(high.z),
               whole(high.w)}};
    }
    const auto first = [](uint32_t word) { return float_of_bits(word << 16U); };
    const auto second = [](uint32_t word) { return float_of_bits(word & 0xFFFF0000U); };
    return {{first(low.x), second(low.x), first(low.y), second(low.y), first(low.z), second(low.z), first(low.w),
             second(low.w)}};
  }
};

__device__ inline Fetched fetch_wide(Values tensor, int64_t first) {
  const bool is_bf16 = tensor.precision == Precision::bf16;
  const auto* words =
      reinterpret_cast<const uint4*>(static_cast<const char*>(tensor.data) + (first * (is_bf16 ? 2 : 4)));
  return {.low = words[0], .high = is_bf16 ? uint4{} : words[1], .is_bf16 = is_bf16};
}

__device__ inline Wide load_wide(Values tensor, int64_t first) { return fetch_wide(tensor, first).unpack(); }
__device__ inline Wide load_wide(const float* tensor, int64_t first) {
  return load_wide({tensor, Precision::fp32}, first);
}
__device__ inline Wide load_wide(const Bf16* tensor, int64_t first) {
  return load_wide({tensor, Precision::bf16}, first);
}

__device__ inline void store_wide(float* tensor, int64_t first, const Wide& x) {
  auto* halves = reinterpret_cast<float4*>(tensor + first);
  halves[0] = {x[0], x[1], x[2], x[3]};
  halves[1] = {x[4], x[5], x[6], x[7]};
}

__device__ inline void store_wide(Bf16* tensor, int64_t first, const Wide& x) {
  *reinterpret_cast<uint4*>(tensor + first) = {pack_bf16(x[0], x[1]), pack_bf16(x[2], x[3]), pack_bf16(x[4], x[5]),
                                               pack_bf16(x[6], x[7])};
}

__device__ inline void store_wide(Results tensor, int64_t first, const Wide& x) {
  if (tensor.precision == Precision::bf16) return store_wide(static_cast<Bf16*>(tensor.data), first, x);
  store_wide(static_cast<float*>(tensor.data), first, x);
}

/// The grid that gives each eight of `count` values a thread.
inline int64_t blocks_for_wides(int64_t count) { return blocks_for(divide_up<int64_t>(count, wide_lanes)); }

}  // namespace lockstep::cuda
