#include "lockstep/graph/autodiff.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

// For each value, whether it depends on one of `sources`.
std::vector<bool> downstream_of(const Graph& graph, std::span<const ValueId> sources) {
  std::vector<bool> depends(graph.values().size());
  for (const ValueId source : sources) depends[source] = true;
  for (const Node& node : graph.nodes()) {
    if (std::ranges::any_of(node.inputs, [&](ValueId input) { return depends[input]; })) {
      depends[node.outputs.front()] = true;
    }
  }
  return depends;
}

}  // namespace

std::vector<ValueId> add_backward(Graph& graph, const BackwardRequest& request) {
  const std::vector<bool> needs_gradient = downstream_of(graph, request.with_respect_to);
  std::vector<std::optional<ValueId>> gradients(graph.values().size());
  gradients[request.output] = request.output_gradient;

  for (size_t index = graph.nodes().size(); index-- > 0;) {
    const Node node = graph.nodes()[index];  // A copy, since the graph grows below.
    const std::optional<ValueId> output_gradient = gradients[node.outputs.front()];
    if (!output_gradient || !needs_gradient[node.outputs.front()]) continue;

    GradientRequest node_request{.inputs = node.inputs, .outputs = node.outputs, .output_gradient = *output_gradient};
    for (const ValueId input : node.inputs) node_request.wanted.push_back(needs_gradient[input]);
    graph.set_origin({.layer = node.origin.layer, .type = node.origin.type, .backward = true});
    const InputGradients emitted = node.op->gradient(graph, node_request);

    for (size_t input = 0; input < emitted.size(); ++input) {
      const std::optional<ValueId> part = emitted[input];
      if (!part || !node_request.wanted[input]) continue;
      std::optional<ValueId>& sum = gradients[node.inputs[input]];
      sum = sum ? request.add(graph, *sum, *part) : *part;
    }
  }

  std::vector<ValueId> results;
  for (const ValueId source : request.with_respect_to) {
    expect(gradients[source].has_value(), "the output depends on every value whose gradient is asked for");
    results.push_back(gradients[source].value_or(0));
  }
  return results;
}

}  // namespace lockstep
