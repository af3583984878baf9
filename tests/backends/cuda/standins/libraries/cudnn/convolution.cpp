#include <algorithm>

#include "gpu/fault.hpp"
#include "libraries/cudnn/operations.hpp"

namespace lockstep::standin {
namespace {

using cuda::CudnnGraph;
using cuda::CudnnOperation;

/// Of two inputs and a result, x, the weight and y.
template <typename T>
std::array<T, 3> by_role(const CudnnGraph& graph, T first, T second, T result) {
  if (graph.operation == CudnnOperation::convolution) return {first, second, result};
  if (graph.operation == CudnnOperation::convolution_input_gradient) return {result, second, first};
  return {second, result, first};
}

std::array<Index, 3> shapes_of(const CudnnGraph& graph) {
  return by_role(graph, graph.inputs[0].dimensions, graph.inputs[1].dimensions, graph.outputs[0].dimensions);
}

/// Most of the op test's time is spent here.
void add_products(const double* first, const double* second, double* result, std::array<int64_t, 3> steps,
                  int64_t count) {
  const auto [first_step, second_step, result_step] = steps;
  for (int64_t i = 0; i < count; ++i) result[i * result_step] += first[i * first_step] * second[i * second_step];
}

}  // namespace

bool supports_convolution(const CudnnGraph& graph) {
  require_modelled(graph.epilogue.empty(), "a convolution with an epilogue");
  const std::array tensors{graph.inputs[0], graph.inputs[1], graph.outputs[0]};
  if (!std::ranges::all_of(tensors, is_nchw) && !std::ranges::all_of(tensors, is_nhwc)) {
    fault("a convolution's tensors must be packed, all as NCHW or all as NHWC");
  }
  const auto [x, weight, y] = shapes_of(graph);
  if (x[1] % weight[1] != 0 || weight[0] % (x[1] / weight[1]) != 0) fault("a convolution's groups are unequal");
  Index expected{x[0], weight[0]};
  for (const size_t axis : {0, 1}) {
    if (graph.padding[axis] < 0 || graph.stride[axis] < 1 || graph.dilation[axis] < 1) {
      fault("a convolution's padding, stride or dilation is out of range");
    }
    const int64_t room = x[axis + 2] + (2 * graph.padding[axis]) - ((weight[axis + 2] - 1) * graph.dilation[axis]) - 1;
    expected[axis + 2] = room < 0 ? 0 : (room / graph.stride[axis]) + 1;
  }
  if (expected != y) fault("a convolution's y does not have the shape that its x and weight give");

  return tensors[0].bf16 == tensors[1].bf16 && tensors[0].bf16 == tensors[2].bf16;
}

void convolve(const CudnnGraph& graph, const std::vector<Array>& inputs, std::vector<Array>& outputs) {
  const std::array<Index, 3> shapes = shapes_of(graph);
  const Index& x = shapes[0];
  const Index& weight = shapes[1];
  // Which of the two inputs and the result x, the weight and y are.
  const std::array roles = by_role(graph, 0, 1, 2);
  const std::array arrays = by_role(graph, inputs.data(), &inputs[1], static_cast<const Array*>(outputs.data()));
  const int64_t filters_per_group = weight[0] / (x[1] / weight[1]);
  // From one input channel to the next.
  std::array<int64_t, 3> steps{};
  steps[roles[0]] = x[2] * x[3];
  steps[roles[1]] = weight[2] * weight[3];
  for_each_index(shapes[2], [&](const Index& y) {
    for_each_index({1, 1, weight[2], weight[3]}, [&](const Index& tap) {
      const int64_t row = (y[2] * graph.stride[0]) - graph.padding[0] + (tap[2] * graph.dilation[0]);
      const int64_t column = (y[3] * graph.stride[1]) - graph.padding[1] + (tap[3] * graph.dilation[1]);
      if (row < 0 || row >= x[2] || column < 0 || column >= x[3]) return;
      std::array<int64_t, 3> at{};
      at[roles[0]] = arrays[0]->offset({y[0], y[1] / filters_per_group * weight[1], row, column});
      at[roles[1]] = arrays[1]->offset({y[1], 0, tap[2], tap[3]});
      at[roles[2]] = arrays[2]->offset(y);
      add_products(&inputs[0].values[at[0]], &inputs[1].values[at[1]], &outputs[0].values[at[2]], steps, weight[1]);
    });
  });
}

}  // namespace lockstep::standin
