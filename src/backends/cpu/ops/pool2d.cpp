#include "lockstep/ops/pool2d.hpp"

#include <hwy/cache_control.h>

#include "backends/cpu/ops/pooling.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/pool2d.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Each lane follows one channel, so images are channels-last. A method's functions get `x` from the vector of channels
// on, in the first pixel of a sample.

struct Maximum {
  struct Winners {
    Vector values;
    hn::Vec<Words> tags;
  };

  static HWY_INLINE hn::Vec<Words> tag_of(int64_t pixel) { return hn::Set(Words(), static_cast<uint32_t>(pixel)); }

  template <typename AnyPatch, typename Reach>
  static HWY_INLINE Winners find_winners(const AnyPatch& patch, Elements x, Reach reach) {
    Winners best{.values = splat(-infinity), .tags = tag_of(patch.rows.begin + patch.columns.begin)};
    patch.for_each_pixel([&](int64_t pixel) {
      // The processor does not foresee this order.
      hwy::Prefetch(static_cast<const char*>(x.from(pixel + (2 * patch.row_step)).data));
      const Vector values = load(reach, x, pixel);
      const Mask wins = hn::Or(values > best.values, hn::IsNaN(values));
      best.values = hn::IfThenElse(wins, values, best.values);
      best.tags = hn::IfThenElse(hn::RebindMask(Words(), wins), tag_of(pixel), best.tags);
    });
    return best;
  }

  template <typename AnyPatch, typename Reach>
  static HWY_INLINE Vector pool(const AnyPatch& patch, Elements x, Reach reach) {
    return find_winners(patch, x, reach).values;
  }

  template <typename AnyPatch, typename Reach, typename Give>
  static HWY_INLINE void spread(const AnyPatch& patch, Elements x, Reach reach, Vector dy, Give give) {
    const hn::Vec<Words> winners = find_winners(patch, x, reach).tags;
    patch.for_each_pixel([&](int64_t pixel) {
      give(pixel, hn::IfThenElseZero(hn::RebindMask(Floats(), winners == tag_of(pixel)), dy));
    });
  }
};

struct Average {
  template <typename AnyPatch, typename Reach>
  static HWY_INLINE Vector pool(const AnyPatch& patch, Elements x, Reach reach) {
    Vector sum = zeros();
    patch.for_each_pixel([&](int64_t pixel) { sum += load(reach, x, pixel); });
    return sum * splat(patch.fraction);
  }

  template <typename AnyPatch, typename Reach, typename Give>
  static HWY_INLINE void spread(const AnyPatch& patch, Elements /*x*/, Reach /*reach*/, Vector dy, Give give) {
    patch.for_each_pixel([&](int64_t pixel) { give(pixel, dy * splat(patch.fraction)); });
  }
};

// Calls `visit(patch, channel, index in y, reach)` for each vector of a sample of y.
template <typename Visit>
HWY_FLATTEN void for_each_window(const Pooling& pooling, int64_t sample, Visit visit) {
  const int64_t channels = pooling.channels;
  int64_t y_index = sample * pooling.y_sample;
  for (const Patch& shared : pooling.patches) {
    const Patch patch = shared;  // No store can alias a copy, so it stays in registers.
    for_each_vector(channels, [&](int64_t channel, auto reach) { visit(patch, channel, y_index + channel, reach); });
    y_index += channels;
  }
}

// Likewise, for small patches and at least a vector of channels. The last vector overlaps the one before it, so a
// visit must be harmless to repeat.
template <typename Visit>
HWY_FLATTEN void for_each_small_window(const Pooling& pooling, int64_t sample, Visit visit) {
  const int64_t channels = pooling.channels;
  int64_t y_index = sample * pooling.y_sample;
  for (const Patch& shared : pooling.patches) {
    const SmallPatch patch{shared};
    for (int64_t next = 0; next < channels; next += lanes) {
      const int64_t channel = std::min(next, channels - lanes);
      visit(patch, channel, y_index + channel, AllLanes());
    }
    y_index += channels;
  }
}

// For visits that are harmless to repeat.
template <typename Visit>
void for_each_window_quickly(const Pooling& pooling, int64_t sample, Visit visit) {
  if (pooling.is_small && pooling.channels >= lanes) return for_each_small_window(pooling, sample, visit);
  for_each_window(pooling, sample, visit);
}

// Tells the compiler a precision, which spares every load and store the question.
template <Precision Known>
HWY_INLINE Elements known(void* data) {
  return {data, Known};
}

template <typename Method, Precision Stored>
void pool_sample(const Pooling& pooling, int64_t sample, void* x, void* y) {
  for_each_window_quickly(
      pooling, sample,
      [=, first = sample * pooling.x_sample](const auto& patch, int64_t channel, int64_t index, auto reach) {
        store(reach, Method::pool(patch, known<Stored>(x).from(first + channel), reach), known<Stored>(y), index);
      });
}

template <typename Method>
Kernel pooling_kernel(const KernelRequest& request, const Pooling& pooling) {
  const Precision precision = request.input_precisions[0];
  const auto pool =
      precision == Precision::bf16 ? pool_sample<Method, Precision::bf16> : pool_sample<Method, Precision::fp32>;
  return {.input_layouts = {Layout::channels_last},
          .output_layouts = {Layout::channels_last},
          .input_precisions = {precision},
          .output_precisions = {precision},
          .launch = [=](Stream&, const KernelArguments& arguments) {
            parallel_for_each(pooling.samples, pooling.x_sample, [&](int64_t sample) {
              pool(pooling, sample, arguments.inputs[0], arguments.outputs[0]);
            });
          }};
}

// For disjoint patches, and an epilogue of at most a gate that is stored as x and dx are.
template <typename Method, Precision Stored>
void spread_directly(const Pooling& pooling, int64_t sample, Elements dy, Elements x, Destination dx, float* /*sums*/) {
  const int64_t first = sample * pooling.x_sample;
  if (pooling.leaves_pixels) {
    std::fill(static_cast<char*>(dx.output.from(first).data),
              static_cast<char*>(dx.output.from(first + pooling.x_sample).data), 0);
  }
  for_each_window_quickly(pooling, sample, [=](const auto& patch, int64_t channel, int64_t index, auto reach) {
    const Destination to{.output = known<Stored>(dx.output.data), .gate = known<Stored>(dx.gate.data)};
    Method::spread(patch, known<Stored>(x.data).from(first + channel), reach, load(reach, dy, index),
                   [&](int64_t pixel, Vector share) { put(reach, share, to, first + pixel + channel); });
  });
}

// `sums` has room for a sample.
template <typename Method>
void spread_through_sums(const Pooling& pooling, int64_t sample, Elements dy, Elements x, Destination dx, float* sums) {
  const int64_t first = sample * pooling.x_sample;
  std::fill_n(sums, pooling.x_sample, 0.0F);
  for_each_window(pooling, sample, [=](const Patch& patch, int64_t channel, int64_t index, auto reach) {
    Method::spread(patch, x.from(first + channel), reach, load(reach, dy, index), [&](int64_t pixel, Vector share) {
      reach.store(reach.load(sums + pixel + channel) + share, sums + pixel + channel);
    });
  });
  for_each_vector(pooling.x_sample, [=](int64_t i, auto reach) { put(reach, reach.load(sums + i), dx, first + i); });
}

template <typename Method>
Kernel gradient_kernel(const KernelRequest& request, const Pooling& pooling) {
  const size_t inputs = request.op_inputs();
  const Input dy(request, 0);
  const Input x(request, inputs - 1);  // An average has no x, and reads none.
  const Epilogue epilogue(request, x.precision);
  const bool only_gates =
      request.epilogue.empty() || (request.epilogue.front() == ops::PointwiseFunction::relu_gradient &&
                                   request.input_precisions.back() == x.precision);
  const bool is_direct = pooling.is_disjoint && only_gates;
  auto spread = x.precision == Precision::bf16 ? spread_directly<Method, Precision::bf16>
                                               : spread_directly<Method, Precision::fp32>;
  if (!is_direct) spread = spread_through_sums<Method>;

  const int64_t samples_each = divide_up<int64_t>(pooling.samples, thread_count());
  const int64_t floats_each = is_direct ? 0 : pooling.x_sample;
  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for(pooling.samples, samples_each, [&](int64_t begin, int64_t end) {
      float* sums = static_cast<float*>(arguments.workspace) + (begin / samples_each * floats_each);
      for (int64_t sample = begin; sample < end; ++sample) {
        spread(pooling, sample, dy.in(arguments), x.in(arguments), epilogue.in(arguments), sums);
      }
    });
  };
  return epilogue.declared_in({.input_layouts = std::vector(inputs, Layout::channels_last),
                               .input_precisions = request.input_precisions,
                               .workspace_bytes = thread_count() * floats_each * sizeof(float),
                               .launch = launch},
                              Layout::channels_last);
}

}  // namespace

Kernel prepare_max_pool2d(const KernelRequest& request) {
  const ops::Window& window = request.op_as<ops::MaxPool2d>().window;
  return pooling_kernel<Maximum>(request, {window, request.inputs[0].shape, request.outputs[0].shape});
}

Kernel prepare_max_pool2d_gradient(const KernelRequest& request) {
  const ops::Window& window = request.op_as<ops::MaxPool2dGradient>().window;
  return gradient_kernel<Maximum>(request, {window, request.outputs[0].shape, request.inputs[0].shape});
}

Kernel prepare_avg_pool2d(const KernelRequest& request) {
  const auto& [window, count_include_pad] = request.op_as<ops::AvgPool2d>().averaging;
  return pooling_kernel<Average>(request,
                                 {window, request.inputs[0].shape, request.outputs[0].shape, count_include_pad});
}

Kernel prepare_avg_pool2d_gradient(const KernelRequest& request) {
  const auto& [window, count_include_pad] = request.op_as<ops::AvgPool2dGradient>().averaging;
  return gradient_kernel<Average>(request,
                                  {window, request.outputs[0].shape, request.inputs[0].shape, count_include_pad});
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_max_pool2d, KernelRequest)
LOCKSTEP_DISPATCH(prepare_max_pool2d_gradient, KernelRequest)
LOCKSTEP_DISPATCH(prepare_avg_pool2d, KernelRequest)
LOCKSTEP_DISPATCH(prepare_avg_pool2d_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
