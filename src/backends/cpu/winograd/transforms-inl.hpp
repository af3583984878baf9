#if defined(LOCKSTEP_CPU_WINOGRAD_TRANSFORMS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_WINOGRAD_TRANSFORMS
#undef LOCKSTEP_CPU_WINOGRAD_TRANSFORMS
#else
#define LOCKSTEP_CPU_WINOGRAD_TRANSFORMS
#endif

#include "backends/cpu/vectors-inl.hpp"

// Along one axis, two outputs are y = Aᵀ(Gw ⊙ Bᵀx), a product at each of four points. So dw = Gᵀ(A·dy ⊙ Bᵀx).

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <size_t Size>
using Line = std::array<Vector, Size>;

struct InputToPoints {  // Bᵀ
  static constexpr size_t from = 4;
  static constexpr size_t to = 4;
  static HWY_INLINE Line<4> apply(Line<4> x) { return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]}; }
};

struct WeightToPoints {  // G
  static constexpr size_t from = 3;
  static constexpr size_t to = 4;
  static HWY_INLINE Line<4> apply(Line<3> w) {
    return {w[0], splat(0.5F) * (w[0] + w[2] + w[1]), splat(0.5F) * (w[0] + w[2] - w[1]), w[2]};
  }
};

struct PointsToOutput {  // Aᵀ
  static constexpr size_t from = 4;
  static constexpr size_t to = 2;
  static HWY_INLINE Line<2> apply(Line<4> p) { return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]}; }
};

struct GradientToPoints {  // A
  static constexpr size_t from = 2;
  static constexpr size_t to = 4;
  static HWY_INLINE Line<4> apply(Line<2> dy) { return {dy[0], dy[0] + dy[1], dy[0] - dy[1], hn::Neg(dy[1])}; }
};

struct PointsToWeight {  // Gᵀ
  static constexpr size_t from = 4;
  static constexpr size_t to = 3;
  static HWY_INLINE Line<3> apply(Line<4> p) {
    const Vector mean = splat(0.5F) * (p[1] + p[2]);
    return {p[0] + mean, splat(0.5F) * (p[1] - p[2]), mean + p[3]};
  }
};

/// Applies a transform along both axes of a square, in registers. `load(index)` and `store(index, vector)` count in
/// reading order.
template <typename Transform, typename Load, typename Store>
HWY_INLINE HWY_FLATTEN void transform_square(Load load, Store store) {
  std::array<Line<Transform::to>, Transform::from> rows;
  Line<Transform::from> line;
  HWY_UNROLL(4)
  for (size_t row = 0; row < Transform::from; ++row) {
    HWY_UNROLL(4)
    for (size_t column = 0; column < Transform::from; ++column) line[column] = load((row * Transform::from) + column);
    rows[row] = Transform::apply(line);
  }
  HWY_UNROLL(4)
  for (size_t column = 0; column < Transform::to; ++column) {
    HWY_UNROLL(4)
    for (size_t row = 0; row < Transform::from; ++row) line[row] = rows[row][column];
    const Line<Transform::to> result = Transform::apply(line);
    HWY_UNROLL(4)
    for (size_t row = 0; row < Transform::to; ++row) store((row * Transform::to) + column, result[row]);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
