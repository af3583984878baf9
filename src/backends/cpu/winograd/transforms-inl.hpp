#if defined(LOCKSTEP_CPU_WINOGRAD_TRANSFORMS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_WINOGRAD_TRANSFORMS
#undef LOCKSTEP_CPU_WINOGRAD_TRANSFORMS
#else
#define LOCKSTEP_CPU_WINOGRAD_TRANSFORMS
#endif

#include "backends/cpu/simd/vectors-inl.hpp"
#include "backends/cpu/winograd/winograd.hpp"

// Along one axis, a tile's outputs are y = Aᵀ(Gw ⊙ Bᵀx), a product at each point. So dw = Gᵀ(A·dy ⊙ Bᵀx).

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <size_t Size>
using Line = std::array<Vector, Size>;

/// At 0, ±1 and ∞. These transforms only add and halve, so they are about as exact as a direct sum.
struct FourPoints {
  static constexpr size_t outputs = 2;
  static constexpr size_t window = 3;
  static constexpr size_t side = 4;

  static HWY_INLINE Line<4> from_input(Line<4> x) {  // Bᵀ
    return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
  }
  static HWY_INLINE Line<4> from_weight(Line<3> w) {  // G
    return {w[0], splat(0.5F) * (w[0] + w[2] + w[1]), splat(0.5F) * (w[0] + w[2] - w[1]), w[2]};
  }
  static HWY_INLINE Line<4> from_gradient(Line<2> dy) {  // A
    return {dy[0], dy[0] + dy[1], dy[0] - dy[1], hn::Neg(dy[1])};
  }
  static HWY_INLINE Line<2> to_output(Line<4> p) { return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]}; }  // Aᵀ
  static HWY_INLINE Line<3> to_weight(Line<4> p) {                                                     // Gᵀ
    const Vector mean = splat(0.5F) * (p[1] + p[2]);
    return {p[0] + mean, splat(0.5F) * (p[1] - p[2]), mean + p[3]};
  }
};

/// At 0, ±a, ±b and ∞. These a and b magnify rounding errors less than 1 and 2 would.
template <size_t Window>
class SixPoints {
 public:
  static constexpr size_t outputs = 7 - Window;
  static constexpr size_t window = Window;
  static constexpr size_t side = 6;

  /// Each row holds the coefficients of the polynomial whose roots are the other finite points.
  static HWY_INLINE Line<6> from_input(const Line<6>& x) {
    const auto at_an_end = [&](size_t i) {
      return plus(a * a * b * b, x[i], plus(-(a * a) - (b * b), x[i + 2], x[i + 4]));
    };
    const Vector even_a = plus(-b * b, x[2], x[4]);
    const Vector odd_a = plus(-b * b, x[1], x[3]);
    const Vector even_b = plus(-a * a, x[2], x[4]);
    const Vector odd_b = plus(-a * a, x[1], x[3]);
    return {at_an_end(0),           plus(a, odd_a, even_a),  plus(-a, odd_a, even_a),
            plus(b, odd_b, even_b), plus(-b, odd_b, even_b), at_an_end(1)};
  }
  static HWY_INLINE Line<6> from_weight(const Line<window>& w) { return normalised(evaluated(w)); }
  static HWY_INLINE Line<6> from_gradient(const Line<outputs>& dy) { return evaluated(dy); }
  static HWY_INLINE Line<outputs> to_output(const Line<6>& p) { return moments<outputs>(p); }
  static HWY_INLINE Line<window> to_weight(const Line<6>& p) { return moments<window>(normalised(p)); }

 private:
  static constexpr float a = 0.625F;
  static constexpr float b = 1.5F;

  static HWY_INLINE Vector plus(float factor, Vector x, Vector y) { return hn::MulAdd(splat(factor), x, y); }

  // The polynomial with these coefficients, at each point.
  template <size_t Size>
  static HWY_INLINE Line<6> evaluated(const Line<Size>& c) {
    const auto at = [&](float point) {
      Vector even = c[(Size - 1) / 2 * 2];
      Vector odd = c[(Size / 2 * 2) - 1];
      if constexpr (Size > 4) even = plus(point * point, even, c[2]);
      if constexpr (Size > 2) even = plus(point * point, even, c[0]);
      if constexpr (Size > 3) odd = plus(point * point, odd, c[1]);
      return Line<2>{plus(point, odd, even), plus(-point, odd, even)};
    };
    const Line<2> at_a = at(a);
    const Line<2> at_b = at(b);
    return {c[0], at_a[0], at_a[1], at_b[0], at_b[1], c[Size - 1]};
  }

  // Its transpose: the sums of the values times each power of their points.
  template <size_t Size>
  static HWY_INLINE Line<Size> moments(const Line<6>& p) {
    const Line<2> by_a{p[1] + p[2], p[1] - p[2]};
    const Line<2> by_b{p[3] + p[4], p[3] - p[4]};
    Line<Size> sums;
    sums[0] = p[0] + by_a[0] + by_b[0];
    float a_power = a;
    float b_power = b;
    HWY_UNROLL(4)
    for (size_t i = 1; i < Size; ++i, a_power *= a, b_power *= b) {
      sums[i] =
          plus(a_power, by_a[i % 2], i + 1 < Size ? splat(b_power) * by_b[i % 2] : plus(b_power, by_b[i % 2], p[5]));
    }
    return sums;
  }

  // Divided by the values that `from_input`'s polynomials have at their own points.
  static HWY_INLINE Line<6> normalised(const Line<6>& p) {
    const Vector at_a = splat(1 / (2 * a * a * ((a * a) - (b * b))));
    const Vector at_b = splat(1 / (2 * b * b * ((b * b) - (a * a))));
    return {p[0] * splat(1 / (a * a * b * b)), p[1] * at_a, p[2] * at_a, p[3] * at_b, p[4] * at_b, p[5]};
  }
};

/// Calls `visit` with the scheme's transforms.
template <typename Visit>
HWY_INLINE void with_transforms(Scheme scheme, Visit visit) {
  if (scheme.side() == 4) return visit(FourPoints());
  if (scheme.window == 3) return visit(SixPoints<3>());
  visit(SixPoints<5>());
}

/// Applies `transform` along both axes of a square of `From` a side. `load(index)` and `store(index, vector)` count in
/// reading order.
template <size_t From, typename Transform, typename Load, typename Store>
HWY_INLINE HWY_FLATTEN void transform_square(Transform transform, Load load, Store store) {
  using Result = decltype(transform(Line<From>()));
  constexpr size_t to = std::tuple_size_v<Result>;
  std::array<Result, From> rows;
  const auto along_row = [&](size_t row) __attribute__((always_inline)) {
    Line<From> line;
    HWY_UNROLL(6)
    for (size_t column = 0; column < From; ++column) line[column] = load((row * From) + column);
    rows[row] = transform(line);
  };
  const auto along_column = [&](size_t column) __attribute__((always_inline)) {
    Line<From> line;
    HWY_UNROLL(6)
    for (size_t row = 0; row < From; ++row) line[row] = rows[row][column];
    const Result result = transform(line);
    HWY_UNROLL(6)
    for (size_t row = 0; row < to; ++row) store((row * to) + column, result[row]);
  };
  // Only the small squares fit in the registers, and so gain from being unrolled.
  if constexpr (std::max(From, to) <= 4) {
    HWY_UNROLL(4)
    for (size_t row = 0; row < From; ++row) along_row(row);
    HWY_UNROLL(4)
    for (size_t column = 0; column < to; ++column) along_column(column);
  } else {
    for (size_t row = 0; row < From; ++row) along_row(row);
    for (size_t column = 0; column < to; ++column) along_column(column);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
