#include "lockstep/ops/batch_norm.hpp"

#include <cmath>

#include "backends/cuda/common/unit_reduction.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/ops/epilogue.hpp"

namespace lockstep::cuda {
namespace {

using Output = ops::BatchNorm::Output;

// Where a training pass leaves a channel's statistics.
struct Statistics {
  Statistics(const Call& call, int64_t samples, const Units& x, double epsilon)
      : values(static_cast<double>(x.outer * x.inner)),
        weight(values > 1 ? static_cast<double>(samples) : 0),
        eps(epsilon),
        mean(call.output(Output::mean)),
        inverse_std(call.output(Output::inverse_std)),
        mean_term(call.sums(Output::mean_term)),
        variance_term(call.sums(Output::variance_term)),
        count(call.sums(Output::samples)) {}

  __device__ void give_terms(int64_t channel, double variance) const {
    mean_term.put(channel, weight > 0 ? static_cast<float>(weight * mean[channel]) : 0);
    variance_term.put(channel, weight > 0 ? static_cast<float>(weight * variance * values / (values - 1)) : 0);
    if (channel == 0) count.put(0, static_cast<float>(weight));
  }

  double values;  ///< Of each channel.
  double weight;  ///< Of this micro-batch in the step's sums.
  double eps;
  float* mean;
  float* inverse_std;
  Sums mean_term;
  Sums variance_term;
  Sums count;
};

// Rounding can leave a variance just below 0. A NaN stays.
__device__ double at_least_zero(double variance) { return variance < 0 ? 0 : variance; }

// In double precision, so that a mean that dwarfs the deviation does not cancel the variance away.
struct Moments : Sum {
  using Partial = Pair<double>;
  __device__ static Partial empty() { return {}; }
  __device__ static Partial of(double x) { return {x, x * x}; }

  __device__ void finish(int64_t channel, const Partial& sums) const {
    const double mean = sums.first / statistics.values;
    const double variance = at_least_zero((sums.second / statistics.values) - (mean * mean));
    const double inverse_std = 1 / std::sqrt(variance + statistics.eps);
    statistics.mean[channel] = static_cast<float>(mean);
    statistics.inverse_std[channel] = static_cast<float>(inverse_std);
    statistics.give_terms(channel, variance);
    scale[channel] = static_cast<float>(inverse_std * weight[channel]);
  }

  Statistics statistics;
  const float* weight;
  float* scale;
};

// cuDNN gives no variance of its own, unless it also keeps the running statistics.
__global__ void derive_terms(Statistics statistics, int64_t channels) {
  for (int64_t channel = grid_thread(); channel < channels; channel += grid_threads()) {
    const double inverse_std = statistics.inverse_std[channel];
    statistics.give_terms(channel, at_least_zero((1 / (inverse_std * inverse_std)) - statistics.eps));
  }
}

__global__ void derive_scales(int64_t channels, float eps, const float* weight, const float* variance, float* scale) {
  for (int64_t channel = grid_thread(); channel < channels; channel += grid_threads()) {
    scale[channel] = weight[channel] / std::sqrt(variance[channel] + eps);
  }
}

Units channels_of(const KernelRequest& request) {
  return units_of(request.inputs[0].shape, 1, request.input_layouts[0]);
}

// Nothing if cuDNN lacks one of the functions.
std::optional<std::vector<CudnnEpilogue>> translate(const std::vector<ops::PointwiseFunction>& functions) {
  std::vector<CudnnEpilogue> steps;
  for (const ops::PointwiseFunction function : functions) {
    if (function != ops::PointwiseFunction::add && function != ops::PointwiseFunction::relu) return std::nullopt;
    steps.push_back(function == ops::PointwiseFunction::add ? CudnnEpilogue::add : CudnnEpilogue::relu);
  }
  return steps;
}

std::optional<Kernel> try_cudnn(const KernelRequest& request, double eps, Context& context, std::string& why_not) {
  const Units units = channels_of(request);
  const auto epilogue = translate(request.epilogue);
  if (!suits_cudnn_batch_norm(units, why_not)) return std::nullopt;
  if (!epilogue) {
    why_not = "cuDNN's batch norm can be followed only by an add and a ReLU";
    return std::nullopt;
  }
  const CudnnTensor x = describe(request.inputs[0].shape, Layout::channels_last, request.input_precisions[0]);
  const CudnnTensor channels = describe({1, units.units}, Layout::channels_last);
  CudnnGraph graph{.operation = CudnnOperation::batch_norm,
                   .inputs = {x, channels, channels},
                   .outputs = {x, channels, channels},
                   .epilogue = *epilogue,
                   .epsilon = static_cast<float>(eps)};
  graph.inputs.resize(request.inputs.size(), x);
  const CudnnPlan* plan = context.cudnn.plan(graph, why_not);
  if (plan == nullptr) return std::nullopt;

  Kernel kernel = following_input(request, request.input_layouts[0]);
  kernel.input_layouts.resize(request.op_inputs());
  kernel.input_layouts.resize(request.inputs.size(), request.input_layouts[0]);
  kernel.input_precisions.resize(request.op_inputs());
  kernel.input_precisions.resize(request.inputs.size(), request.input_precisions[0]);
  kernel.workspace_bytes = plan->workspace_bytes();
  kernel.accumulated = request.accumulated_from(Output::mean_term);
  kernel.slow_path = why_not;
  return with_launch(std::move(kernel), [=, samples = request.inputs[0].shape[0]](const Call& call) {
    const auto& [inputs, outputs, workspace] = call.arguments;
    plan->execute(call.stream,
                  {inputs, {outputs[Output::y], outputs[Output::mean], outputs[Output::inverse_std]}, workspace});
    launch(derive_terms, blocks_for(units.units), call.stream, Statistics(call, samples, units, eps), units.units);
  });
}

}  // namespace

Kernel prepare_batch_norm(const KernelRequest& request, Context& context) {
  const double eps = request.op_as<ops::BatchNorm>().eps;
  std::string slow_path;
  if (auto kernel = try_cudnn(request, eps, context, slow_path)) return *std::move(kernel);

  const Units units = channels_of(request);
  const UnitReduction<Moments> moments(units);
  const Epilogue epilogue(request);
  Kernel kernel = epilogue.with_operands(following_input(request, request.input_layouts[0]));
  kernel.workspace_bytes = moments.workspace_bytes() + (units.units * sizeof(float));
  kernel.accumulated = request.accumulated_from(Output::mean_term);
  kernel.slow_path = slow_path;
  return with_launch(std::move(kernel), [=, samples = request.inputs[0].shape[0]](const Call& call) {
    auto* scale = call.workspace<float>(moments.workspace_bytes());
    moments.run(call, call.values(0),
                {.statistics = Statistics(call, samples, units, eps), .weight = call.input(1), .scale = scale});
    epilogue.run(call, call.values(0),
                 {.shape = units, .centre = call.output(Output::mean), .scale = scale, .shift = call.input(2)});
  });
}

Kernel prepare_batch_norm_inference(const KernelRequest& request, Context& /*context*/) {
  const auto eps = static_cast<float>(request.op_as<ops::BatchNormInference>().eps);
  const Units units = channels_of(request);
  const Epilogue epilogue(request);
  Kernel kernel = epilogue.with_operands(following_input(request, request.input_layouts[0]));
  kernel.workspace_bytes = units.units * sizeof(float);
  kernel.may_overwrite_input = true;
  return with_launch(std::move(kernel), [=](const Call& call) {
    auto* scale = call.workspace<float>();
    launch(derive_scales, blocks_for(units.units), call.stream, units.units, eps, call.input(1), call.input(4), scale);
    epilogue.run(call, call.values(0),
                 {.shape = units, .centre = call.input(3), .scale = scale, .shift = call.input(2)});
  });
}

}  // namespace lockstep::cuda
