#include "lockstep/ops/edges.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

std::vector<TensorType> EdgeScores::infer(std::span<const TensorType> inputs) const {
  const Shape& source = inputs[0].shape;
  const Shape& ends = inputs[1].shape;
  if (ends.size() != 3 || source != Shape{ends[0], 1, ends[2]}) {
    refuse("needs one vector of the same width for each node of an edge, but gets {} and {}", to_batch_string(source),
           to_batch_string(ends));
  }
  return {{.shape = {ends[0], ends[1]}}};
}

InputGradients EdgeScores::gradient(Graph& graph, const GradientRequest& request) const {
  const std::vector<ValueId> outputs = graph.add_node(
      std::make_shared<const EdgeScoresGradient>(), {request.output_gradient(), request.inputs[0], request.inputs[1]});
  return {outputs[0], outputs[1]};
}

std::vector<TensorType> EdgeScoresGradient::infer(std::span<const TensorType> inputs) const {
  return {inputs[1], inputs[2]};
}

double EdgeScores::flops(std::span<const TensorType> inputs) const {
  return 2 * static_cast<double>(inputs[1].elements());
}

double EdgeScoresGradient::flops(std::span<const TensorType> inputs) const {
  return 4 * static_cast<double>(inputs[2].elements());
}

std::vector<ValueId> EdgeScores::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  return {sum(Tensor(graph, inputs[0]) * Tensor(graph, inputs[1]), {-1}).id()};
}

std::vector<ValueId> EdgeScoresGradient::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const Tensor dy = unsqueeze({graph, inputs[0]}, -1);
  return {sum(dy * Tensor(graph, inputs[2]), {1}, true).id(), (dy * Tensor(graph, inputs[1])).id()};
}

}  // namespace lockstep::ops
