#include "lockstep/ops/pointwise.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

std::vector<TensorType> Pointwise::infer(std::span<const TensorType> inputs) const {
  expect(!chain.empty() && chain.size() <= max_chain, "a pointwise chain is neither empty nor too long");
  expect(std::ssize(inputs) == 1 + std::ranges::count_if(chain, takes_operand), "each function has its operand");
  for (const TensorType& input : inputs) expect(input == inputs[0], "pointwise inputs have one type");
  return {inputs[0]};
}

InputGradients Pointwise::gradient(Graph& graph, const GradientRequest& request) const {
  using enum PointwiseFunction;
  expect(chain.size() == 1, "gradients are taken before chains are joined");
  const ValueId dy = request.output_gradient;
  const ValueId x = request.inputs[0];
  // Where y serves as well as x, it is used: the next layer keeps y anyway, so x can be overwritten.
  const ValueId y = request.outputs[0];
  switch (chain.front()) {
    case relu: return {graph.add(Pointwise(relu_gradient), {dy, y})};
    case gelu: return {graph.add(Pointwise(gelu_gradient), {dy, x})};
    case gelu_tanh: return {graph.add(Pointwise(gelu_tanh_gradient), {dy, x})};
    case tanh: return {graph.add(Pointwise(tanh_gradient), {dy, y})};
    case sigmoid: return {graph.add(Pointwise(sigmoid_gradient), {dy, y})};
    case add: return {dy, dy};
    default: return Op::gradient(graph, request);
  }
}

ValueId add(Graph& graph, ValueId a, ValueId b) { return graph.add(Pointwise(PointwiseFunction::add), {a, b}); }

}  // namespace lockstep::ops
