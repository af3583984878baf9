#include "lockstep/ops/layer_norm.hpp"

#include <cmath>

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

// Either may be null.
struct Affine {
  const float* weight;
  const float* bias;
};

// After its first pass, a row is in the cache.
template <typename Team>
__global__ void normalise(Rows rows, float eps, Values x, Affine affine, Results y, float* means, float* inverse_stds) {
  for (int64_t i = Team::index(); i < rows.count; i += Team::count()) {
    const Range row = rows.range(i);
    const auto mean_of = [&](auto term) {
      float sum = 0;
      for_each_value(x, row, Team::member(), Team::threads,
                     [&](int64_t /*index*/, float value) { sum += term(value); });
      return Team::reduce(sum, Sum()) / static_cast<float>(rows.width);
    };
    const float mean = mean_of([](float value) { return value; });
    const float inverse_std =
        1 / std::sqrt(mean_of([&](float value) { return (value - mean) * (value - mean); }) + eps);
    if (Team::member() == 0) {
      means[i] = mean;
      inverse_stds[i] = inverse_std;
    }
    for (int64_t column = Team::member(); column < rows.width; column += Team::threads) {
      float value = (x[row.begin + column] - mean) * inverse_std;
      if (affine.weight != nullptr) value *= affine.weight[column];
      if (affine.bias != nullptr) value += affine.bias[column];
      y.set(row.begin + column, value);
    }
  }
}

const CudnnPlan* find_plan(const KernelRequest& request, const Rows& rows, Context& context, std::string& why_not) {
  if (request.inputs.size() < 3) {
    why_not = "cuDNN's layer norm needs a weight and a bias";
    return nullptr;
  }
  if (rows.width % 8 != 0) {
    why_not = "its width is no multiple of 8";
    return nullptr;
  }
  // cuDNN has nothing for one row, and nothing would be gained.
  if (rows.count == 1) return nullptr;
  const auto eps = static_cast<float>(request.op_as<ops::LayerNorm>().eps);
  return context.cudnn.plan(layer_norm_graph(rows, eps, request.input_precisions[0], request.precision), why_not);
}

}  // namespace

Kernel prepare_layer_norm(const KernelRequest& request, Context& context) {
  const auto eps = static_cast<float>(request.op_as<ops::LayerNorm>().eps);
  const Rows rows = rows_of(request.inputs[0]);
  // A product is nearly always what reads the result.
  Kernel kernel{.input_precisions = {request.input_precisions[0]}, .output_precisions = {request.precision}};
  if (const CudnnPlan* plan = find_plan(request, rows, context, kernel.slow_path)) {
    kernel.workspace_bytes = plan->workspace_bytes();
    return with_launch(std::move(kernel), [plan](const Call& call) {
      plan->execute(call.stream, {call.arguments.inputs, call.arguments.outputs, call.workspace()});
    });
  }
  return with_launch(std::move(kernel), [eps, rows](const Call& call) {
    with_team(rows.count, rows.width, [&]<typename Team>(Team, int64_t blocks) {
      launch(normalise<Team>, blocks, call.stream, rows, eps, call.values(0), Affine{call.input(1), call.input(2)},
             call.results(0), call.output(1), call.output(2));
    });
  });
}

}  // namespace lockstep::cuda
