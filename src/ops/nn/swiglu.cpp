#include "lockstep/ops/nn/swiglu.hpp"

#include <memory>

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<Tensor> SwiGlu::forward(std::span<const Tensor> inputs) const {
  const Tensor gate = inputs[0];
  const Tensor up = inputs[1];
  expect(gate.type() == up.type(), "a gate has the type of what it gates");
  return {gate * sigmoid(gate) * up};
}

InputGradients SwiGlu::gradient(Graph& graph, const GradientRequest& request) const {
  const std::vector<ValueId> both = graph.add_node(std::make_shared<const SwiGluGradient>(),
                                                   {request.output_gradient(), request.inputs[0], request.inputs[1]});
  return {both[0], both[1]};
}

std::vector<Tensor> SwiGluGradient::forward(std::span<const Tensor> inputs) const {
  const Tensor dy = inputs[0];
  const Tensor gate = inputs[1];
  const Tensor up = inputs[2];
  const Tensor open = sigmoid(gate);
  const Tensor silu = gate * open;
  return {dy * up * (open + (silu * (1 - open))), dy * silu};
}

}  // namespace lockstep::ops
