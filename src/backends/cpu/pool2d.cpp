#include "lockstep/ops/pool2d.hpp"

#include <hwy/cache_control.h>

#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/pool2d.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Each lane follows one channel, so images are channels-last.

struct Range {
  int64_t begin;
  int64_t end;
};

struct Pooling {
  Pooling(const ops::Window& window, const Shape& x, const Shape& y)
      : samples(x[0]),
        channels(x[1]),
        x_row(x[1] * x[3]),
        x_sample(x_row * x[2]),
        y_sample(y[1] * y[2] * y[3]),
        rows(ranges(window, 0, x[2], y[2], x_row)),
        columns(ranges(window, 1, x[3], y[3], channels)) {}

  // For each position along an axis, the offsets in x that the window covers without its padding.
  static std::vector<Range> ranges(const ops::Window& window, size_t axis, int64_t size, int64_t positions,
                                   int64_t step) {
    std::vector<Range> result;
    for (int64_t position = 0; position < positions; ++position) {
      const int64_t start = (position * window.stride[axis]) - window.padding[axis];
      result.push_back({std::max<int64_t>(start, 0) * step, std::min(start + window.size[axis], size) * step});
    }
    return result;
  }

  int64_t samples;
  int64_t channels;
  int64_t x_row;
  int64_t x_sample;
  int64_t y_sample;
  std::vector<Range> rows;
  std::vector<Range> columns;
};

// One position of the window.
struct Patch {
  template <typename Visit>
  HWY_INLINE void for_each_pixel(Visit visit) const {
    for (int64_t row = rows.begin; row < rows.end; row += row_step) {
      for (int64_t column = columns.begin; column < columns.end; column += column_step) visit(row + column);
    }
  }

  Range rows;
  Range columns;
  int64_t row_step;
  int64_t column_step;
};

HWY_INLINE hn::Vec<Words> tag_of(int64_t pixel) { return hn::Set(Words(), static_cast<uint32_t>(pixel)); }

struct Winners {
  Vector values;
  hn::Vec<Words> tags;
};

// For the vector of channels that `x` points at.
template <typename Reach>
HWY_INLINE Winners find_winners(Patch patch, const float* x, Reach reach) {
  Winners best{.values = splat(-infinity), .tags = tag_of(patch.rows.begin + patch.columns.begin)};
  patch.for_each_pixel([&](int64_t pixel) {
    // The processor does not foresee this order.
    hwy::Prefetch(x + pixel + (2 * patch.row_step));
    const Vector values = reach.load(x + pixel);
    const Mask wins = hn::Or(values > best.values, hn::IsNaN(values));
    best.values = hn::IfThenElse(wins, values, best.values);
    best.tags = hn::IfThenElse(hn::RebindMask(Words(), wins), tag_of(pixel), best.tags);
  });
  return best;
}

void pool_patch(Patch patch, const float* x, float* y) {
  for_each_vector(patch.column_step, [=](int64_t channel, auto reach) {
    reach.store(find_winners(patch, x + channel, reach).values, y + channel);
  });
}

void add_patch_gradient(Patch patch, const float* x, const float* dy, float* dx) {
  for_each_vector(patch.column_step, [=](int64_t channel, auto reach) {
    const hn::Vec<Words> winners = find_winners(patch, x + channel, reach).tags;
    const Vector gradient = reach.load(dy + channel);
    patch.for_each_pixel([&](int64_t pixel) {
      const Vector share = hn::IfThenElseZero(hn::RebindMask(Floats(), winners == tag_of(pixel)), gradient);
      reach.store(reach.load(dx + pixel + channel) + share, dx + pixel + channel);
    });
  });
}

void pool_sample(const Pooling& pooling, const float* x, float* y) {
  for (const Range rows : pooling.rows) {
    for (const Range columns : pooling.columns) {
      pool_patch({rows, columns, pooling.x_row, pooling.channels}, x, y);
      y += pooling.channels;
    }
  }
}

void pool_sample_gradient(const Pooling& pooling, const float* x, const float* dy, float* dx) {
  int64_t cleared = 0;
  for (const Range rows : pooling.rows) {
    // Just ahead of the window, so that the rows are still in the cache when it adds to them.
    std::fill(dx + cleared, dx + rows.end, 0.0F);
    cleared = rows.end;
    for (const Range columns : pooling.columns) {
      add_patch_gradient({rows, columns, pooling.x_row, pooling.channels}, x, dy, dx);
      dy += pooling.channels;
    }
  }
  std::fill(dx + cleared, dx + pooling.x_sample, 0.0F);
}

}  // namespace

Kernel prepare_max_pool2d(const KernelRequest& request) {
  const Pooling pooling(request.op_as<ops::MaxPool2d>().window, request.inputs[0].shape, request.outputs[0].shape);
  return {.input_layouts = {Layout::channels_last},
          .output_layouts = {Layout::channels_last},
          .launch = [pooling](Stream&, const KernelArguments& arguments) {
            parallel_for_each(pooling.samples, pooling.x_sample, [&](int64_t sample) {
              pool_sample(pooling, arguments.input(0) + (sample * pooling.x_sample),
                          arguments.output(0) + (sample * pooling.y_sample));
            });
          }};
}

Kernel prepare_max_pool2d_gradient(const KernelRequest& request) {
  const Pooling pooling(request.op_as<ops::MaxPool2dGradient>().window, request.inputs[1].shape,
                        request.inputs[0].shape);
  return {.input_layouts = {Layout::channels_last, Layout::channels_last},
          .output_layouts = {Layout::channels_last},
          .launch = [pooling](Stream&, const KernelArguments& arguments) {
            parallel_for_each(pooling.samples, pooling.x_sample, [&](int64_t sample) {
              pool_sample_gradient(pooling, arguments.input(1) + (sample * pooling.x_sample),
                                   arguments.input(0) + (sample * pooling.y_sample),
                                   arguments.output(0) + (sample * pooling.x_sample));
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_max_pool2d, KernelRequest)
LOCKSTEP_DISPATCH(prepare_max_pool2d_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
