#include <algorithm>
#include <cmath>

#include "backends/cpu/ops/epilogue.hpp"
#include "backends/cpu/ops/readers.hpp"
#include "backends/cpu/simd/column_sums.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/ops/norms.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/rms_norm.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

/// The rows of a tensor that is normalised.
struct RmsRows {
  template <typename Reach>
  HWY_INLINE Vector weighted(Reach reach, Vector values, int64_t column) const {
    return weight == nullptr ? values : values * reach.load(weight + column);
  }
  HWY_INLINE float mean_of(Vector sums) const { return sum_of(sums) / static_cast<float>(width); }
  HWY_INLINE float inverse_root(Vector squares) const { return 1 / std::sqrt(mean_of(squares) + eps); }

  Elements x;
  const float* weight;  ///< Null if there is none.
  int64_t width;
  float eps;
};

void scale_row(RmsRows rows, int64_t at, Elements y) {
  Vector squares = zeros();
  for_each_vector(rows.width, [&](int64_t i, auto reach) {
    const Vector x = load(reach, rows.x, at + i);
    squares = hn::MulAdd(x, x, squares);
  });
  const Vector scale = splat(rows.inverse_root(squares));
  for_each_vector(rows.width, [&](int64_t i, auto reach) {
    store(reach, rows.weighted(reach, load(reach, rows.x, at + i) * scale, i), y, at + i);
  });
}

/// Adds to `dweight`, unless it is null.
void differentiate_row(RmsRows rows, int64_t at, Elements dy, Destination dx, float* dweight) {
  Vector squares = zeros();
  Vector moments = zeros();
  for_each_vector(rows.width, [&](int64_t i, auto reach) {
    const Vector x = load(reach, rows.x, at + i);
    squares = hn::MulAdd(x, x, squares);
    moments = hn::MulAdd(rows.weighted(reach, load(reach, dy, at + i), i), x, moments);
  });
  const float scale = rows.inverse_root(squares);
  const Vector along = splat(rows.mean_of(moments) * scale);
  for_each_vector(rows.width, [&](int64_t i, auto reach) {
    const Vector normal = load(reach, rows.x, at + i) * splat(scale);
    const Vector gradient = load(reach, dy, at + i);
    if (dweight != nullptr) reach.store(hn::MulAdd(gradient, normal, reach.load(dweight + i)), dweight + i);
    put(reach, hn::NegMulAdd(normal, along, rows.weighted(reach, gradient, i)) * splat(scale), dx, at + i);
  });
}

}  // namespace

Kernel prepare_rms_norm(const KernelRequest& request) {
  const auto eps = static_cast<float>(request.op_as<ops::RmsNorm>().eps);
  const int64_t width = request.inputs[0].shape.back();
  const int64_t count = request.inputs[0].elements() / width;
  const bool has_weight = request.inputs.size() > 1;
  const Input x(request, 0);
  const Precision result = precision_for_readers(request);
  return {.input_precisions = {x.precision},
          .output_precisions = {result},
          .may_overwrite_input = true,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            const RmsRows rows{x.in(arguments), has_weight ? arguments.input(1) : nullptr, width, eps};
            parallel_for_each(count, width,
                              [&](int64_t row) { scale_row(rows, row * width, {arguments.outputs[0], result}); });
          }};
}

Kernel prepare_rms_norm_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::RmsNormGradient>();
  const int64_t width = request.inputs[0].shape.back();
  const int64_t count = request.inputs[0].elements() / width;
  const bool has_weight = request.op_inputs() > 2;
  const Input dy(request, 0);
  const Input x(request, 1);
  const Epilogue epilogue(request, Precision::fp32);
  // So many rows add their terms of the weight's gradient in turn, before `sum_columns` takes over.
  constexpr int64_t rows_in_a_sum = 32;
  const int64_t sums = op.of_weight ? divide_up(count, rows_in_a_sum) : 0;
  const auto launch = [=, eps = static_cast<float>(op.eps)](Stream&, const KernelArguments& arguments) {
    const RmsRows rows{x.in(arguments), has_weight ? arguments.input(2) : nullptr, width, eps};
    const Destination dx = epilogue.in(arguments);
    auto* partials = static_cast<float*>(arguments.workspace);
    parallel_for(count, rows_in_a_sum, [&](int64_t begin, int64_t end) {
      float* partial = sums > 0 ? partials + (begin / rows_in_a_sum * width) : nullptr;
      if (partial != nullptr) std::fill_n(partial, width, 0.0F);
      for (int64_t row = begin; row < end; ++row) differentiate_row(rows, row * width, dy.in(arguments), dx, partial);
    });
    if (sums > 0) sum_columns({partials}, sums, width, partials + (sums * width), arguments.output(1));
  };
  return epilogue.declared_in(
      {.input_precisions = {dy.precision, x.precision},
       .workspace_bytes = sums > 0 ? ((sums * width) + column_sums_scratch(sums, width)) * sizeof(float) : 0,
       .may_overwrite_input = true,
       .launch = launch},
      Layout::row_major);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_rms_norm, KernelRequest)
LOCKSTEP_DISPATCH(prepare_rms_norm_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
