#include "lockstep/ops/composite.hpp"

#include "lockstep/graph/autodiff.hpp"
#include "lockstep/ops/pointwise.hpp"

namespace lockstep::ops {
namespace {

/// An op's decomposition as a graph of its own.
struct Body {
  Body(const Op& op, std::span<const TensorType> types, const Origin& origin = {}) {
    graph.set_origin(origin);
    for (const TensorType& type : types) inputs.push_back(graph.add_input("", type));
    outputs = op.decompose(graph, inputs);
  }

  Graph graph;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

}  // namespace

std::vector<ValueId> Composite::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  return ids_of(forward(tensors_of(graph, inputs)));
}

std::vector<TensorType> Composite::infer(std::span<const TensorType> inputs) const {
  const Body body(*this, inputs);
  return body.graph.types(body.outputs);
}

double Composite::flops(std::span<const TensorType> inputs) const {
  const Body body(*this, inputs);
  double total = 0;
  for (const Node& node : body.graph.nodes()) total += body.graph.flops(node);
  return total;
}

InputGradients Composite::gradient(Graph& graph, const GradientRequest& request) const {
  Body body(*this, graph.types(request.inputs), graph.origin());
  std::map<ValueId, ValueId> outside;
  BackwardRequest backward{.add = add};
  for (size_t input = 0; input < body.inputs.size(); ++input) {
    outside.emplace(body.inputs[input], request.inputs[input]);
    if (request.wanted[input]) backward.with_respect_to.push_back(body.inputs[input]);
  }
  for (size_t output = 0; output < body.outputs.size(); ++output) {
    const std::optional<ValueId> gradient = request.output_gradients[output];
    if (!gradient) continue;
    backward.outputs.push_back(body.outputs[output]);
    backward.output_gradients.push_back(body.graph.add_input("", graph.values()[*gradient].type));
    outside.emplace(backward.output_gradients.back(), *gradient);
  }
  const std::vector<std::optional<ValueId>> inside = add_backward(body.graph, backward);

  std::vector<ValueId> results;
  for (const std::optional<ValueId>& gradient : inside) {
    if (gradient) results.push_back(*gradient);
  }
  graph.append(body.graph, results, outside);
  InputGradients gradients(request.inputs.size());
  auto next = inside.begin();
  for (size_t input = 0; input < gradients.size(); ++input) {
    const std::optional<ValueId> gradient = request.wanted[input] ? *next++ : std::nullopt;
    if (gradient) gradients[input] = outside.at(*gradient);
  }
  return gradients;
}

}  // namespace lockstep::ops
