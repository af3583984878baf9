#include "lockstep/ops/layer_norm.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

std::vector<TensorType> LayerNorm::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  if (x.size() < 2) refuse("needs features to normalise, but gets {}", to_batch_string(x));
  for (const TensorType& parameter : inputs.subspan(1)) {
    expect(parameter.shape == Shape{x.back()}, "a layer norm's parameters are as wide as its input");
  }
  const TensorType per_row{.shape = {inputs[0].elements() / x.back()}};
  return {inputs[0], per_row, per_row};
}

InputGradients LayerNorm::gradient(Graph& graph, const GradientRequest& request) const {
  std::vector inputs{request.output_gradient(), request.inputs[0], request.outputs[1], request.outputs[2]};
  if (request.inputs.size() > 1) inputs.push_back(request.inputs[1]);
  const std::vector<ValueId> outputs = graph.add_node(std::make_shared<const LayerNormGradient>(), inputs);
  return {outputs.begin(), outputs.begin() + std::ssize(request.inputs)};
}

std::vector<TensorType> LayerNormGradient::infer(std::span<const TensorType> inputs) const {
  if (inputs.size() == 4) return {inputs[1]};
  return {inputs[1], inputs[4], inputs[4]};
}

std::vector<ValueId> LayerNorm::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const Tensor x(graph, inputs[0]);
  const Tensor average = mean(x, {-1}, true);
  const Tensor centred = x - average;
  const Tensor scale = rsqrt(mean(centred * centred, {-1}, true) + eps);
  Tensor y = centred * scale;
  if (inputs.size() > 1) y = y * Tensor(graph, inputs[1]);
  if (inputs.size() > 2) y = y + Tensor(graph, inputs[2]);
  return {y.id(), reshape(average, {-1}).id(), reshape(scale, {-1}).id()};
}

}  // namespace lockstep::ops
