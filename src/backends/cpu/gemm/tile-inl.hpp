#if defined(LOCKSTEP_CPU_TILE) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_TILE
#undef LOCKSTEP_CPU_TILE
#else
#define LOCKSTEP_CPU_TILE
#endif

#include <type_traits>

#include "backends/cpu/gemm/matrix.hpp"
#include "backends/cpu/simd/vectors-inl.hpp"

// The innermost loop of a matrix product: a tile of the result is summed in registers.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

inline constexpr int64_t tile_columns = 2 * lanes;
/// Tiles are one, two or three bands high. The highest fill three quarters of the vector registers, of which AVX2 has
/// 16, and AVX-512 and NEON have 32.
inline constexpr int64_t band_rows = lanes == 16 || lanes == 4 ? 4 : 2;
inline constexpr int64_t tile_rows = 3 * band_rows;

/// result = left · right + addend, for one tile. The addend may be the result, or have no data.
/// Meanwhile `depth` floats are fetched from `upcoming`, if it is given: asking for them at once would stall the sums.
template <int64_t Height>
HWY_INLINE void multiply_tile(LeftFactor left, Rows<const float> right, int64_t depth, Rows<const float> addend,
                              Rows<float> result, const float* upcoming = nullptr) {
  std::array<Vector, Height> low;
  std::array<Vector, Height> high;
  HWY_UNROLL(12)
  for (int64_t row = 0; row < Height; ++row) low[row] = high[row] = zeros();

  const auto add_one_step = [&]() __attribute__((always_inline)) {
    const Vector right_low = hn::LoadU(Floats(), right.data);
    const Vector right_high = hn::LoadU(Floats(), right.data + lanes);
    HWY_UNROLL(12)
    for (int64_t row = 0; row < Height; ++row) {
      const Vector factor = splat(left.data[row * left.row_step]);
      low[row] = hn::MulAdd(factor, right_low, low[row]);
      high[row] = hn::MulAdd(factor, right_high, high[row]);
    }
    left.data += left.depth_step;
    right.data += right.step;
  };
  constexpr int64_t unrolled = 4;
  int64_t done = 0;
  for (; done + unrolled <= depth; done += unrolled) {
    if (upcoming != nullptr) __builtin_prefetch(upcoming + done, 0, 2);  // Into the second-level cache.
    HWY_UNROLL(4)
    for (int64_t i = 0; i < unrolled; ++i) add_one_step();
  }
  for (; done < depth; ++done) add_one_step();

  HWY_UNROLL(12)
  for (int64_t row = 0; row < Height; ++row) {
    if (addend.data != nullptr) {
      low[row] += hn::LoadU(Floats(), addend[row]);
      high[row] += hn::LoadU(Floats(), addend[row] + lanes);
    }
    hn::StoreU(low[row], Floats(), result[row]);
    hn::StoreU(high[row], Floats(), result[row] + lanes);
  }
}

/// How many of the remaining rows the next tile takes.
constexpr int64_t next_tile_rows(int64_t remaining) {
  // A tile of one band has too few sums to hide the latency of a multiplication, so four bands go as two and two.
  if (remaining > tile_rows && remaining <= tile_rows + band_rows) return 2 * band_rows;
  return remaining < tile_rows ? remaining : tile_rows;
}

/// Calls `body` with the least height of a tile that holds `rows`, as a constant.
template <typename Body>
HWY_INLINE void with_tile_height(int64_t rows, const Body& body) {
  if (rows > 2 * band_rows) {
    body(std::integral_constant<int64_t, tile_rows>());
  } else if (rows > band_rows) {
    body(std::integral_constant<int64_t, 2 * band_rows>());
  } else {
    body(std::integral_constant<int64_t, band_rows>());
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
