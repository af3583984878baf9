#if defined(LOCKSTEP_CPU_GATHERED) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_GATHERED
#undef LOCKSTEP_CPU_GATHERED
#else
#define LOCKSTEP_CPU_GATHERED
#endif

#include <span>

#include "backends/cpu/simd/vectors-inl.hpp"
#include "lockstep/core/tensor_type.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// A matrix whose element (r, d) is `data[rows[r] + depths[d]]`.
struct Gathered {
  const float* data;
  std::span<const int64_t> rows;
  std::span<const int64_t> depths;
};

template <int64_t Rows, int64_t Vectors>
HWY_NOINLINE void multiply_in_registers(const Gathered& left, const float* right, float* result) {
  std::array<const float*, Rows> rows;
  std::array<Vector, Rows * Vectors> sums;
  HWY_UNROLL(8)
  for (size_t row = 0; row < Rows; ++row) rows[row] = left.data + left.rows[std::min(row, left.rows.size() - 1)];
  HWY_UNROLL(24)
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = zeros();

  HWY_UNROLL(2)
  for (const int64_t depth : left.depths) {
    std::array<Vector, Vectors> factors;
    HWY_UNROLL(3)
    for (int64_t i = 0; i < Vectors; ++i, right += lanes) factors[i] = hn::Load(Floats(), right);
    HWY_UNROLL(24)
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] = hn::MulAdd(splat(rows[i / Vectors][depth]), factors[i % Vectors], sums[i]);
    }
  }
  HWY_UNROLL(24)
  for (size_t i = 0; i < sums.size(); ++i) hn::Store(sums[i], Floats(), result + (i * lanes));
}

/// The part of a product that the registers hold at once: one, two or three vectors wide.
struct Tile {
  static constexpr int64_t most_rows = 8;
  static constexpr int64_t widest = 3 * lanes;
  using Sums = std::array<float, most_rows * widest>;

  /// The first tile across so many columns. Four vectors go as two and two, since a tile of one has too few sums to
  /// hide the latency of a multiplication.
  explicit Tile(int64_t columns)
      : width(columns <= lanes ? lanes
                               : (divide_up(columns, lanes) % 3 == 1 || columns <= 2 * lanes ? 2 * lanes : widest)),
        rows(rows_for(width / lanes)) {}

  /// AVX2 has 16 registers, of which 12 hold sums. The others have 32.
  static constexpr int64_t rows_for(int64_t vectors) { return lanes == 8 && vectors > 1 ? 12 / vectors : most_rows; }

  /// The first `rows` of `left`, times a row-major `right` of `width` columns. So has the result.
  HWY_INLINE void multiply(const Gathered& left, const float* right, Sums& result) const {
    if (width == lanes) return multiply_in_registers<rows_for(1), 1>(left, right, result.data());
    if (width == 2 * lanes) return multiply_in_registers<rows_for(2), 2>(left, right, result.data());
    multiply_in_registers<rows_for(3), 3>(left, right, result.data());
  }

  int64_t width;
  int64_t rows;
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
