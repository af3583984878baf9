#include "lockstep/graph/autodiff.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

// PyTorch's `requires_grad`: for each value, whether it holds floats that depend on one of `sources` through floats.
std::vector<bool> requiring_gradient(const Graph& graph, std::span<const ValueId> sources) {
  std::vector<bool> required(graph.values().size());
  const auto mark = [&](ValueId value) {
    const TensorType& type = graph.values()[value].type;
    required[value] = type.dtype == DType::f32 && type.elements() > 0;
  };
  for (const ValueId source : sources) {
    expect(graph.values().at(source).type.dtype == DType::f32, "only floats have gradients");
    mark(source);
  }
  for (const Node& node : graph.nodes()) {
    if (!node.op->stops_gradient() &&
        std::ranges::any_of(node.inputs, [&](ValueId input) { return required[input]; })) {
      std::ranges::for_each(node.outputs, mark);
    }
  }
  return required;
}

InputGradients gradients_of(const Node& node, Graph& graph, const GradientRequest& request) {
  graph.set_origin(
      {.layer = node.origin.layer, .type = node.origin.type, .backward = true, .source = node.origin.source});
  try {
    return node.op->gradient(graph, request);
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
    refuse("cannot train through {} ({}): the op {} {}", node.origin.layer, node.origin.type, node.op->kind(),
           error.what());
  }
}

}  // namespace

std::vector<std::optional<ValueId>> add_backward(Graph& graph, const BackwardRequest& request) {
  const std::vector<bool> required = requiring_gradient(graph, request.with_respect_to);
  std::vector<std::optional<ValueId>> gradients(graph.values().size());
  const auto accumulate = [&](ValueId value, ValueId part) {
    expect(graph.values()[part].type == graph.values()[value].type, "a gradient has its value's type");
    std::optional<ValueId>& sum = gradients[value];
    sum = sum ? request.add(graph, *sum, part) : part;
  };

  const size_t forward_nodes = graph.nodes().size();
  expect(request.outputs.size() == request.output_gradients.size(), "each output has its gradient");
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    if (required[request.outputs[i]]) accumulate(request.outputs[i], request.output_gradients[i]);
  }
  for (size_t index = forward_nodes; index-- > 0;) {
    const Node node = graph.nodes()[index];  // A copy, since the graph grows below.
    GradientRequest node_request{.inputs = node.inputs, .outputs = node.outputs};
    for (const ValueId output : node.outputs) node_request.output_gradients.push_back(gradients[output]);
    for (const ValueId input : node.inputs) node_request.wanted.push_back(required[input]);
    const auto holds = [](const auto& entry) { return static_cast<bool>(entry); };
    if (node.op->stops_gradient() || std::ranges::none_of(node_request.output_gradients, holds) ||
        std::ranges::none_of(node_request.wanted, holds)) {
      continue;
    }
    const InputGradients emitted = gradients_of(node, graph, node_request);
    for (size_t input = 0; input < emitted.size(); ++input) {
      const std::optional<ValueId> part = emitted[input];
      if (part && node_request.wanted[input]) accumulate(node.inputs[input], *part);
    }
  }

  std::vector<std::optional<ValueId>> results;
  results.reserve(request.with_respect_to.size());
  for (const ValueId source : request.with_respect_to) results.push_back(gradients[source]);
  return results;
}

}  // namespace lockstep
