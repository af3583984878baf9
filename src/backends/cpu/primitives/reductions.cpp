// Reduce and softmax. Along the last axis a vector holds neighbours of one line, and else one element of several lines.

#include <cmath>
#include <vector>

#include "backends/cpu/gemm/matrix.hpp"
#include "backends/cpu/primitives/lines.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/primitives.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/primitives/reductions.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/primitives/math-inl.hpp"
#include "backends/cpu/simd/rows-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Of the lines that lie side by side, a task takes this many.
constexpr int64_t band_lines = 512;

struct VectorSum {
  static constexpr float identity = 0;
  static HWY_INLINE Vector combine(Vector a, Vector b) { return a + b; }
  static HWY_INLINE float of_lanes(Vector values) { return sum_of(values); }
};

struct VectorMax {
  static constexpr float identity = -infinity;
  static HWY_INLINE Vector combine(Vector a, Vector b) { return maximum_of(a, b); }
  static HWY_INLINE float of_lanes(Vector values) {
    return hn::AllFalse(Floats(), hn::IsNaN(values)) ? hn::GetLane(hn::MaxOfLanes(Floats(), values)) : NAN;
  }
};

template <typename Reducer>
HWY_INLINE float reduce_line(const float* x, int64_t count) {
  Vector total = splat(Reducer::identity);
  for_each_vector(count, [&](int64_t i, auto reach) {
    total = Reducer::combine(total, reach.or_else(reach.load(x + i), Reducer::identity));
  });
  return Reducer::of_lanes(total);
}

template <typename Reducer>
HWY_INLINE void reduce_rows(Rows<const float> x, int64_t rows, int64_t columns, float* y) {
  const float* so_far = x[0];
  if (rows == 1) std::copy_n(so_far, columns, y);
  for (int64_t row = 1; row < rows; ++row, so_far = y) {
    for_each_vector(columns, [=](int64_t i, auto reach) {
      reach.store(Reducer::combine(reach.load(so_far + i), reach.load(x[row] + i)), y + i);
    });
  }
}

// A level of a tree, which keeps a long sum accurate, and gives threads work without changing its order.
struct Level {
  explicit Level(ops::AxisSplit from)
      : input(from), branches(from.inner == 1 ? 64 * lanes : 64), nodes(divide_up(from.size, branches)) {}

  int64_t results() const { return input.outer * nodes * input.inner; }

  template <typename Reducer>
  HWY_FLATTEN void run(const float* x, float* y) const {
    const int64_t inner = input.inner;
    const int64_t bands = divide_up(inner, band_lines);
    const int64_t task_elements = std::min(branches, input.size) * (bands == 1 ? inner : band_lines);
    parallel_for_each(input.outer * nodes * bands, task_elements, [&](int64_t task) {
      const int64_t node = task / bands;
      const Range rows = Range::piece(node % nodes, branches, input.size);
      const float* first = x + (((node / nodes * input.size) + rows.first) * inner);
      if (inner == 1) {
        y[node] = reduce_line<Reducer>(first, rows.count);
      } else {
        const Range lines = Range::piece(task % bands, band_lines, inner);
        reduce_rows<Reducer>({first + lines.first, inner}, rows.count, lines.count, y + (node * inner) + lines.first);
      }
    });
  }

  ops::AxisSplit input;
  int64_t branches;
  int64_t nodes;
};

// A NaN that the maximum overlooks still reaches the sum, and so every result.
void softmax_of_line(const float* x, int64_t count, bool logarithm, float* y) {
  const float largest = largest_value(x, count);
  const float sum = exponentiate(x, count, largest, logarithm ? nullptr : y);
  const Vector correction = splat(logarithm ? std::log(sum) : 1 / sum);
  for_each_vector(count, [=](int64_t i, auto reach) {
    reach.store(logarithm ? reach.load(x + i) - splat(largest) - correction : reach.load(y + i) * correction, y + i);
  });
}

void softmax_of_columns(Rows<const float> x, int64_t rows, int64_t columns, bool logarithm, Rows<float> y) {
  for_each_vector(columns, [=](int64_t i, auto reach) {
    Vector largest = splat(-infinity);
    for (int64_t row = 0; row < rows; ++row) largest = hn::Max(largest, reach.load(x[row] + i));
    Vector sum = zeros();
    for (int64_t row = 0; row < rows; ++row) {
      const Vector shifted = reach.load(x[row] + i) - largest;
      const Vector term = exp_of_negative(shifted);
      sum += term;
      reach.store(logarithm ? shifted : term, y[row] + i);
    }
    const Vector correction = logarithm ? log_of(sum) : splat(1) / sum;
    for (int64_t row = 0; row < rows; ++row) {
      const Vector value = reach.load(y[row] + i);
      reach.store(logarithm ? value - correction : value * correction, y[row] + i);
    }
  });
}

}  // namespace

Kernel prepare_reduce(const KernelRequest& request) {
  if (request.inputs[0].dtype == DType::i32) return prepare_integer_reduce(request);
  const auto& op = request.op_as<ops::Reduce>();
  std::vector levels{Level(ops::split_at(request.inputs[0].shape, op.axis, op.count))};
  size_t partial_results = 0;
  while (levels.back().nodes > 1) {
    const Level last = levels.back();
    partial_results += last.results();
    levels.emplace_back(ops::AxisSplit{last.input.outer, last.nodes, last.input.inner});
  }
  const auto run = op.op == ops::ReduceOp::sum ? &Level::run<VectorSum> : &Level::run<VectorMax>;
  return {.workspace_bytes = partial_results * sizeof(float), .launch = [=](Stream&, const KernelArguments& arguments) {
            const float* from = arguments.input(0);
            auto* partials = static_cast<float*>(arguments.workspace);
            for (const Level& level : levels) {
              if (level.nodes == 1) return (level.*run)(from, arguments.output(0));
              (level.*run)(from, partials);
              from = partials;
              partials += level.results();
            }
          }};
}

Kernel prepare_softmax(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Softmax>();
  const ops::AxisSplit shape = ops::split_at(request.inputs[0].shape, op.axis);
  const int64_t bands = divide_up(shape.inner, band_lines);
  const auto launch = [shape, bands, logarithm = op.log](Stream&, const KernelArguments& arguments) {
    parallel_for_each(shape.outer * bands, shape.size * (bands == 1 ? shape.inner : band_lines), [&](int64_t task) {
      const Range lines = Range::piece(task % bands, band_lines, shape.inner);
      const int64_t first = (task / bands * shape.size * shape.inner) + lines.first;
      const float* x = arguments.input(0) + first;
      float* y = arguments.output(0) + first;
      if (shape.inner == 1) return softmax_of_line(x, shape.size, logarithm, y);
      softmax_of_columns({x, shape.inner}, shape.size, lines.count, logarithm, {y, shape.inner});
    });
  };
  return {.may_overwrite_input = true, .launch = launch};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_reduce, KernelRequest)
LOCKSTEP_DISPATCH(prepare_softmax, KernelRequest)
}  // namespace lockstep::cpu
#endif
