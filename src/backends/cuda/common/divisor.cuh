#pragma once

#include <bit>
#include <cstdint>

#include "backends/cuda/common/launch.cuh"

namespace lockstep::cuda {

/// A positive divisor that the host knows, for dividends that are not negative.
template <typename Index>
struct Divisor {
  explicit Divisor(int64_t divisor = 1) : value(divisor) {}
  __device__ Index divide(Index dividend) const { return dividend / value; }

  Index value;
};

/// A GPU has no instruction for division. Below 2³¹, a product and a shift give the same quotient: see Granlund and
/// Montgomery, "Division by invariant integers using multiplication", theorem 4.2.
template <>
struct Divisor<int32_t> {
  explicit Divisor(int64_t divisor = 1)
      : value(static_cast<int32_t>(divisor)),
        shift(31 + static_cast<uint32_t>(std::bit_width(static_cast<uint32_t>(divisor - 1)))),
        factor(static_cast<uint32_t>(divide_up(int64_t{1} << shift, divisor))) {}
  __device__ int32_t divide(int32_t dividend) const {
    return static_cast<int32_t>((uint64_t{static_cast<uint32_t>(dividend)} * factor) >> shift);
  }

  int32_t value;
  uint32_t shift;
  uint32_t factor;
};

/// Returns the remainder, and leaves the quotient in `index`.
template <typename Index>
__device__ Index take_remainder(Index& index, const Divisor<Index>& divisor) {
  const Index dividend = index;
  index = divisor.divide(dividend);
  return dividend - (index * divisor.value);
}

}  // namespace lockstep::cuda
