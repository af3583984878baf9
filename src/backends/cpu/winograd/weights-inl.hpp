#if defined(LOCKSTEP_CPU_WINOGRAD_WEIGHTS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_WINOGRAD_WEIGHTS
#undef LOCKSTEP_CPU_WINOGRAD_WEIGHTS
#else
#define LOCKSTEP_CPU_WINOGRAD_WEIGHTS
#endif

#include <hwy/cache_control.h>

#include "backends/cpu/ops/convolution_shape.hpp"
#include "backends/cpu/winograd/points-inl.hpp"
#include "backends/cpu/winograd/transforms-inl.hpp"

// Between a row-major weight and its points, one panel of columns at a time.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

template <typename By>
using TapsByLane = std::array<std::array<float, lanes>, By::window * By::window>;

/// Calls `visit(row, column in the panel, count)` for each run of up to a vector's columns. It takes a few rows at a
/// time, so that both sides are touched in whole cache lines, and fetches the next few meanwhile.
template <typename Visit>
HWY_INLINE void for_each_run(WeightSteps steps, const float* weight, Range panel, Visit visit) {
  constexpr int64_t strip = 8;
  for (int64_t top = 0; top < steps.rows; top += strip) {
    for (int64_t column = 0; column < panel.count; column += lanes) {
      const int64_t count = std::min(lanes, panel.count - column);
      for (int64_t row = top; row < std::min(top + strip, steps.rows); ++row) {
        const float* ahead = weight + steps.offset(std::min(row + strip, steps.rows - 1), panel.first + column);
        for (int64_t lane = 0; lane < count; ++lane) hwy::Prefetch(ahead + steps.offset(0, lane));
        visit(row, column, count);
      }
    }
  }
}

template <typename By>
void weight_to_points(By /*transforms*/, WeightSteps steps, bool flipped, const float* weight, Range panel,
                      Points points) {
  for_each_run(steps, weight, panel, [=](int64_t row, int64_t column, int64_t count) {
    HWY_ALIGN TapsByLane<By> values;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const float* window = weight + steps.offset(row, panel.first + column + std::min(lane, count - 1));
      HWY_UNROLL(9)
      for (size_t tap = 0; tap < values.size(); ++tap) values[tap][lane] = window[tap];
    }
    float* to = points.first.at(row, column);
    transform_square<By::window>(
        [](const auto& line) { return By::from_weight(line); },
        [&](size_t tap) { return hn::Load(Floats(), values[flipped ? values.size() - 1 - tap : tap].data()); },
        [&](size_t point, Vector result) { hn::Store(result, Floats(), to + (point * points.step)); });
  });
}

/// Adds up `copies` of the points, which lie `copy_step` apart.
template <typename By>
void points_to_weight(By /*transforms*/, WeightSteps steps, Points points, int64_t copies, int64_t copy_step,
                      Range panel, float* weight) {
  for_each_run(steps, weight, panel, [=](int64_t row, int64_t column, int64_t count) {
    HWY_ALIGN TapsByLane<By> values;
    const float* from = points.first.at(row, column);
    transform_square<By::side>([](const auto& line) { return By::to_weight(line); },
                               [&](size_t point) {
                                 Vector sum = hn::Load(Floats(), from + (point * points.step));
                                 for (int64_t copy = 1; copy < copies; ++copy) {
                                   sum += hn::Load(Floats(), from + (point * points.step) + (copy * copy_step));
                                 }
                                 return sum;
                               },
                               [&](size_t tap, Vector result) { hn::Store(result, Floats(), values[tap].data()); });
    for (int64_t lane = 0; lane < count; ++lane) {
      float* window = weight + steps.offset(row, panel.first + column + lane);
      HWY_UNROLL(9)
      for (size_t tap = 0; tap < values.size(); ++tap) window[tap] = values[tap][lane];
    }
  });
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
