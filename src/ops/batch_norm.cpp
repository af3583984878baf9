#include "lockstep/ops/batch_norm.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {
namespace {

void check_inputs(std::span<const TensorType> inputs) {
  const Shape& x = inputs[0].shape;
  if (x.size() < 2 || x.size() > 4) {
    refuse("needs an input of [batch, channels] with up to two more axes, but gets {}", to_batch_string(x));
  }
  for (const TensorType& input : inputs.subspan(1)) {
    expect(input.shape == Shape{x[1]}, "a batch norm's tensors have an element for each channel");
  }
}

std::vector<TensorType> gradient_types(std::span<const TensorType> inputs) { return {inputs[1], inputs[2], inputs[2]}; }

InputGradients add_gradient(Graph& graph, const GradientRequest& request, std::shared_ptr<const Op> op, ValueId centre,
                            ValueId spread) {
  const std::vector<ValueId> gradients =
      graph.add_node(std::move(op), {request.output_gradient(), request.inputs[0], request.inputs[1], centre, spread});
  return {gradients.begin(), gradients.end()};
}

}  // namespace

std::vector<TensorType> BatchNorm::infer(std::span<const TensorType> inputs) const {
  check_inputs(inputs);
  return {inputs[0], inputs[1], inputs[1], inputs[1], inputs[1], {.shape = {1}}};
}

InputGradients BatchNorm::gradient(Graph& graph, const GradientRequest& request) const {
  return add_gradient(graph, request, std::make_shared<BatchNormGradient>(), request.outputs[mean],
                      request.outputs[inverse_std]);
}

std::vector<TensorType> BatchNormGradient::infer(std::span<const TensorType> inputs) const {
  return gradient_types(inputs);
}

std::vector<TensorType> BatchNormInference::infer(std::span<const TensorType> inputs) const {
  check_inputs(inputs);
  return {inputs[0]};
}

InputGradients BatchNormInference::gradient(Graph& graph, const GradientRequest& request) const {
  return add_gradient(graph, request, std::make_shared<BatchNormInferenceGradient>(eps), request.inputs[3],
                      request.inputs[4]);
}

std::vector<TensorType> BatchNormInferenceGradient::infer(std::span<const TensorType> inputs) const {
  return gradient_types(inputs);
}

}  // namespace lockstep::ops
