#include <cmath>

#include "backends/cuda/common/unit_reduction.cuh"
#include "backends/cuda/kernels.hpp"
#include "lockstep/ops/batch_norm.hpp"

namespace lockstep::cuda {
namespace {

// dx = (dy − offset − (x − mean) · slope) · scale
struct alignas(16) Coefficients {
  float offset;
  float mean;
  float slope;
  float scale;
};

struct GradientSums : Sum {
  using Partial = Pair<double>;
  __device__ static Partial empty() { return {}; }
  __device__ static Partial of(double dy, double x, int64_t /*row*/) { return {dy, dy * x}; }

  __device__ void finish(int64_t channel, const Partial& sums) const {
    const double inverse_std = frozen ? 1 / std::sqrt(spread[channel] + eps) : spread[channel];
    const double along_normal = (sums.second - (mean[channel] * sums.first)) * inverse_std;
    dweight.put(channel, static_cast<float>(along_normal));
    dbias.put(channel, static_cast<float>(sums.first));
    coefficients[channel] = {.offset = static_cast<float>(sums.first / values),
                             .mean = mean[channel],
                             .slope = static_cast<float>(along_normal * inverse_std / values),
                             .scale = static_cast<float>(inverse_std * weight[channel])};
  }

  bool frozen;
  double eps;
  double values;  ///< Of each channel.
  const float* weight;
  const float* mean;
  const float* spread;  ///< The variance if frozen, and else the inverse deviation.
  Sums dweight;
  Sums dbias;
  Coefficients* coefficients;
};

// Without `x`, the statistics are constants.
__global__ void batch_input_gradients(Units shape, const Coefficients* coefficients, Values dy, Values x, Results dx) {
  for_each_quad(shape.count(), [&](const Quad& quad) {
    Lanes<float> values = quad.load(dy);
    const Lanes<float> inputs = x ? quad.load(x) : Lanes<float>{};
    for_each_lane_unit<quad_lanes>(quad.first, shape, [&](int lane, int64_t channel) {
      const Coefficients mine = coefficients[channel];
      if (x) values[lane] -= mine.offset + ((inputs[lane] - mine.mean) * mine.slope);
      values[lane] *= mine.scale;
    });
    quad.store(dx, values);
  });
}

// dy and dx lie as x does.
Kernel like_x(const KernelRequest& request, Precision dy, size_t workspace_bytes) {
  const Layout layout = request.input_layouts[1];
  const Precision precision = request.input_precisions[1];
  return {.input_layouts = {layout, layout},
          .output_layouts = {layout},
          .input_precisions = {dy, precision},
          .output_precisions = {precision},
          .workspace_bytes = workspace_bytes,
          .accumulated = request.accumulated_from(1)};
}

Units channels_of_x(const KernelRequest& request) {
  return units_of(request.inputs[1].shape, 1, request.input_layouts[1]);
}

// Only a frozen layer has `eps`.
Kernel own_kernel(const KernelRequest& request, std::optional<double> eps) {
  const Units units = channels_of_x(request);
  const UnitReduction<GradientSums> sums(units);
  const size_t bytes = sums.workspace_bytes() + (units.units * sizeof(Coefficients));
  return with_launch(like_x(request, request.input_precisions[0], bytes), [=](const Call& call) {
    auto* coefficients = call.workspace<Coefficients>(sums.workspace_bytes());
    sums.run(call, call.values(0),
             {.frozen = eps.has_value(),
              .eps = eps.value_or(0),
              .values = static_cast<double>(units.outer * units.inner),
              .weight = call.input(2),
              .mean = call.input(3),
              .spread = call.input(4),
              .dweight = call.sums(1),
              .dbias = call.sums(2),
              .coefficients = coefficients},
             call.values(1));
    launch(batch_input_gradients, blocks_for_quads(units.count()), call.stream, units, coefficients, call.values(0),
           eps ? Values() : call.values(1), call.results(0));
  });
}

const CudnnPlan* find_plan(const KernelRequest& request, Context& context, std::string& why_not) {
  const Units units = channels_of_x(request);
  if (!suits_cudnn_batch_norm(units, why_not)) return nullptr;
  const CudnnTensor x = describe(request.inputs[1].shape, Layout::channels_last, request.input_precisions[1]);
  const CudnnTensor channels = describe({1, units.units}, Layout::channels_last);
  const CudnnGraph graph{.operation = CudnnOperation::batch_norm_gradient,
                         .inputs = {x, x, channels, channels, channels},
                         .outputs = {x, channels, channels}};
  return context.cudnn.plan(graph, why_not);
}

__global__ void put_sums(int64_t channels, const float* sums, Sums dweight, Sums dbias) {
  for (int64_t channel = grid_thread(); channel < channels; channel += grid_threads()) {
    dweight.put(channel, sums[channel]);
    dbias.put(channel, sums[channels + channel]);
  }
}

// cuDNN overwrites its outputs, so to accumulate, it writes the parameters' gradients to the workspace.
Kernel cudnn_kernel(const KernelRequest& request, const CudnnPlan& plan) {
  const int64_t channels = channels_of_x(request).units;
  const size_t sums_bytes = round_up(2 * channels * sizeof(float), buffer_alignment);
  return with_launch(
      like_x(request, request.input_precisions[1], sums_bytes + plan.workspace_bytes()), [=, &plan](const Call& call) {
        auto* sums = call.workspace<float>();
        const bool accumulates = !call.kernel.accumulated.empty();
        plan.execute(call.stream, {.inputs = call.arguments.inputs,
                                   .outputs = accumulates ? std::vector<void*>{call.output(0), sums, sums + channels}
                                                          : call.arguments.outputs,
                                   .workspace = call.workspace(sums_bytes)});
        if (accumulates)
          launch(put_sums, blocks_for(channels), call.stream, channels, sums, call.sums(1), call.sums(2));
      });
}

}  // namespace

Kernel prepare_batch_norm_gradient(const KernelRequest& request, Context& context) {
  std::string slow_path;
  const CudnnPlan* plan = find_plan(request, context, slow_path);
  Kernel kernel = plan != nullptr ? cudnn_kernel(request, *plan) : own_kernel(request, std::nullopt);
  kernel.slow_path = slow_path;
  return kernel;
}

Kernel prepare_batch_norm_inference_gradient(const KernelRequest& request, Context& /*context*/) {
  return own_kernel(request, request.op_as<ops::BatchNormInferenceGradient>().eps);
}

}  // namespace lockstep::cuda
