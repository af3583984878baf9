#include "compile/decomposition.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "compile/fusion.hpp"
#include "lockstep/ops/reshape.hpp"

namespace lockstep {
namespace {

class Decomposer {
 public:
  Decomposer(Graph graph, std::span<const ValueId> bound, const Backend& backend)
      : graph_(std::move(graph)), bound_(bound.begin(), bound.end()), backend_(backend) {}

  Decomposed run() && {
    for (const Node& node : std::vector(graph_.nodes())) add(node);
    return {.nodes = std::move(nodes_), .values = graph_.values()};
  }

 private:
  void add(Node node) {
    const auto is_empty = [&](ValueId value) { return graph_.values()[value].type.elements() == 0; };
    if (std::ranges::all_of(node.outputs, is_empty)) return;
    for (ValueId& input : node.inputs) input = resolved(input);
    if (node.op->is_view() || backend_.has_kernel(request_for({node, {}}, graph_.values(), backend_))) {
      nodes_.push_back(std::move(node));
    } else {
      for (Node& part : parts_of(node)) add(std::move(part));
    }
  }

  /// They give the node's own outputs wherever they can, which so keep their names and their readers.
  std::vector<Node> parts_of(const Node& node) {
    const auto first_part = std::ssize(graph_.nodes());
    const ValueId first_value = graph_.values().size();
    graph_.set_origin(node.origin);
    const std::vector<ValueId> results = node.op->decompose(graph_, node.inputs);
    if (results.empty()) {
      fail(ExitCode::bug, "a bug in lockstep: the {} back end has no kernel for {}, which has no decomposition",
           backend_.name(), node.op->kind());
    }
    expect(graph_.types(results) == graph_.types(node.outputs), "a decomposition gives its op's types");

    std::vector<Node> parts(graph_.nodes().begin() + first_part, graph_.nodes().end());
    std::map<ValueId, ValueId> renamed;
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (results[i] >= first_value && renamed.emplace(results[i], output).second) continue;
      // It is an input, or an earlier output.
      if (bound_.contains(output)) {
        parts.push_back({std::make_shared<ops::Reshape>(graph_.shape(output)), {results[i]}, {output}, node.origin});
      } else {
        same_as_[output] = renamed.contains(results[i]) ? renamed[results[i]] : results[i];
      }
    }
    const auto rename = [&](ValueId& value) { value = renamed.contains(value) ? renamed[value] : value; };
    for (Node& part : parts) {
      std::ranges::for_each(part.inputs, rename);
      std::ranges::for_each(part.outputs, rename);
    }
    return parts;
  }

  ValueId resolved(ValueId value) const {
    while (same_as_.contains(value)) value = same_as_.at(value);
    return value;
  }

  Graph graph_;  ///< A copy, which the decompositions are added to.
  std::set<ValueId> bound_;
  const Backend& backend_;
  std::map<ValueId, ValueId> same_as_;
  std::vector<Node> nodes_;
};

}  // namespace

Decomposed decompose(const Graph& graph, std::span<const ValueId> bound, const Backend& backend) {
  return Decomposer(graph, bound, backend).run();
}

}  // namespace lockstep
