#include "lockstep/ops/layer_norm.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/column_sums.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/layer_norm.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// The rows whose terms of the parameters' gradients are added in turn, before `sum_columns` takes over.
constexpr int64_t rows_per_sum = 32;

struct Parameters {
  int64_t width;
  const float* weight;  ///< Null if there is none.
  const float* bias;    ///< Likewise.
};

struct RowStatistics {
  HWY_INLINE Vector normalised(Vector x) const { return (x - splat(mean)) * splat(inverse_deviation); }

  float mean;
  float inverse_deviation;
};

// In two passes: the mean of squares less the squared mean would cancel.
RowStatistics statistics_of(const float* x, int64_t width, float eps) {
  Vector sums = zeros();
  for_each_vector(width, [&](int64_t i, auto reach) { sums += reach.load(x + i); });
  const float mean = sum_of(sums) / static_cast<float>(width);
  Vector squares = zeros();
  for_each_vector(width, [&](int64_t i, auto reach) {
    const Vector centred = reach.or_else(reach.load(x + i) - splat(mean), 0);
    squares = hn::MulAdd(centred, centred, squares);
  });
  return {.mean = mean, .inverse_deviation = 1 / std::sqrt((sum_of(squares) / static_cast<float>(width)) + eps)};
}

void normalise(const float* x, RowStatistics statistics, Parameters parameters, float* y) {
  for_each_vector(parameters.width, [=](int64_t i, auto reach) {
    Vector result = statistics.normalised(reach.load(x + i));
    if (parameters.weight != nullptr) result *= reach.load(parameters.weight + i);
    if (parameters.bias != nullptr) result += reach.load(parameters.bias + i);
    reach.store(result, y + i);
  });
}

struct RowGradients {
  float* dx;
  float* dweight;  ///< Added to, if there is a weight.
  float* dbias;    ///< Likewise.
};

void differentiate(const float* dy, const float* x, RowStatistics statistics, Parameters parameters, RowGradients to) {
  const auto dnormal_at = [=](int64_t i, auto reach) {
    return parameters.weight == nullptr ? reach.load(dy + i) : reach.load(dy + i) * reach.load(parameters.weight + i);
  };
  Vector sums = zeros();
  Vector moments = zeros();
  for_each_vector(parameters.width, [&](int64_t i, auto reach) {
    const Vector normal = statistics.normalised(reach.load(x + i));
    const Vector dnormal = dnormal_at(i, reach);
    sums += dnormal;
    moments = hn::MulAdd(dnormal, normal, moments);
    if (parameters.weight == nullptr) return;
    const Vector gradient = reach.load(dy + i);
    reach.store(hn::MulAdd(gradient, normal, reach.load(to.dweight + i)), to.dweight + i);
    reach.store(gradient + reach.load(to.dbias + i), to.dbias + i);
  });
  const Vector through_mean = splat(sum_of(sums) / static_cast<float>(parameters.width));
  const Vector through_variance = splat(sum_of(moments) / static_cast<float>(parameters.width));
  for_each_vector(parameters.width, [&](int64_t i, auto reach) {
    const Vector normal = statistics.normalised(reach.load(x + i));
    const Vector centred = hn::NegMulAdd(normal, through_variance, dnormal_at(i, reach) - through_mean);
    reach.store(centred * splat(statistics.inverse_deviation), to.dx + i);
  });
}

}  // namespace

Kernel prepare_layer_norm(const KernelRequest& request) {
  const auto eps = static_cast<float>(request.op_as<ops::LayerNorm>().eps);
  const int64_t rows = request.outputs[1].elements();
  const int64_t width = request.inputs[0].shape.back();
  return {.may_overwrite_input = true, .launch = [=](Stream&, const KernelArguments& arguments) {
            const auto optional = [&](size_t i) { return i < arguments.inputs.size() ? arguments.input(i) : nullptr; };
            const Parameters parameters{.width = width, .weight = optional(1), .bias = optional(2)};
            parallel_for_each(rows, width, [&](int64_t row) {
              const float* x = arguments.input(0) + (row * width);
              const RowStatistics statistics = statistics_of(x, width, eps);
              normalise(x, statistics, parameters, arguments.output(0) + (row * width));
              arguments.output(1)[row] = statistics.mean;
              arguments.output(2)[row] = statistics.inverse_deviation;
            });
          }};
}

Kernel prepare_layer_norm_gradient(const KernelRequest& request) {
  const bool weighted = request.outputs.size() > 1;
  const int64_t rows = request.inputs[2].elements();
  const int64_t width = request.inputs[0].shape.back();
  const int64_t sums = divide_up(rows, rows_per_sum);
  return {.workspace_bytes = ((2 * sums * width) + column_sums_scratch(sums, width)) * sizeof(float),
          .may_overwrite_input = true,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            const Parameters parameters{.width = width, .weight = weighted ? arguments.input(4) : nullptr};
            auto* dweights = static_cast<float*>(arguments.workspace);
            float* dbiases = dweights + (sums * width);
            parallel_for(rows, rows_per_sum, [&](int64_t begin, int64_t end) {
              const int64_t sum = begin / rows_per_sum * width;
              std::fill_n(dweights + sum, width, 0.0F);
              std::fill_n(dbiases + sum, width, 0.0F);
              for (int64_t row = begin; row < end; ++row) {
                const int64_t at = row * width;
                differentiate(arguments.input(0) + at, arguments.input(1) + at,
                              {.mean = arguments.input(2)[row], .inverse_deviation = arguments.input(3)[row]},
                              parameters,
                              {.dx = arguments.output(0) + at, .dweight = dweights + sum, .dbias = dbiases + sum});
              }
            });
            if (!weighted) return;
            float* scratch = dbiases + (sums * width);
            sum_columns({dweights}, sums, width, scratch, arguments.output(1));
            sum_columns({dbiases}, sums, width, scratch, arguments.output(2));
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_layer_norm, KernelRequest)
LOCKSTEP_DISPATCH(prepare_layer_norm_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
