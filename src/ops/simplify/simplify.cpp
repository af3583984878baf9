#include "lockstep/ops/simplify.hpp"

#include <array>
#include <functional>
#include <numeric>

#include "ops/simplify/rules.hpp"
#include "ops/simplify/slices.hpp"

namespace lockstep::ops {
namespace {

constexpr std::array all_rules{
    rules::hoist_view_over_linear,
    rules::merge_views,
    rules::fuse_attention,
    rules::transpose_within_matmul,
    rules::fuse_gelu,
    rules::fuse_position_embedding,
    rules::fuse_global_average,
    rules::hoist_pointwise_over_reshapes,
};

/// Each finds what the one before has cleared the way for, such as a linear layer that is left with one reader.
constexpr int most_simplifying_passes = 4;

/// Gets a node, and the result of its copy.
using Rewrite = std::function<rules::Rewritten(const Node&, Tensor, rules::Knowledge&)>;

rules::Rewritten apply_a_rule(const Node& /*node*/, Tensor y, rules::Knowledge& known) {
  for (const auto rule : all_rules) {
    const auto earlier_nodes = std::ssize(y.graph().nodes());
    const rules::Rewritten better = rule(y, known);
    if (!better) continue;
    for (const Node& node : std::span(y.graph().nodes()).subspan(earlier_nodes)) {
      for (const ValueId input : node.inputs) ++known.readers[input];
    }
    return better;
  }
  return std::nullopt;
}

// Adds each node to the graph again, or what a rule makes of it, since a graph's ids rise in the order of its nodes.
// Returns whether any rule applied.
bool rewrite_nodes(Graph& graph, std::span<ValueId> kept, const Rewrite& rewrite) {
  const std::vector<Node> nodes = graph.nodes();
  std::vector<int> readers(graph.values().size());
  for (const ValueId value : kept) ++readers[value];
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  std::vector<ValueId> renumbered(graph.values().size());
  std::iota(renumbered.begin(), renumbered.end(), 0);
  rules::Knowledge known;
  bool has_changed = false;

  for (const Node& node : nodes) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = renumbered[input];
    graph.set_origin(node.origin);
    std::vector<ValueId> outputs = graph.add_node(node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) graph.rename(outputs[i], graph.values()[node.outputs[i]].name);
    const rules::Rewritten better = outputs.size() == 1 ? rewrite(node, {graph, outputs[0]}, known) : std::nullopt;
    if (better) {
      outputs[0] = better->id();
      has_changed = true;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      renumbered[node.outputs[i]] = outputs[i];
      known.readers[outputs[i]] += readers[node.outputs[i]];
    }
  }
  for (ValueId& value : kept) value = renumbered[value];
  graph.remove_dead_nodes(kept);
  return has_changed;
}

}  // namespace

std::vector<ValueId> simplify(Graph& graph, std::span<const ValueId> kept) {
  std::vector<ValueId> ids(kept.begin(), kept.end());
  graph.remove_dead_nodes(ids);
  bool has_changed = true;
  for (int pass = 0; has_changed && pass < most_simplifying_passes; ++pass) {
    has_changed = rewrite_nodes(graph, ids, apply_a_rule);
  }
  SliceJoiner join_slices(graph);
  rewrite_nodes(graph, ids, [&](const Node& node, Tensor y, rules::Knowledge&) { return join_slices(node, y); });
  return ids;
}

}  // namespace lockstep::ops
