#include "lockstep/ops/simplify.hpp"

#include <array>
#include <functional>
#include <map>
#include <numeric>

#include "ops/simplify/rules.hpp"
#include "ops/simplify/slices.hpp"

namespace lockstep::ops {
namespace {

struct Rule {
  rules::Rewritten (*apply)(Tensor);
  bool replaces_input = false;  ///< It computes the node's first input anew, which so must have no other reader.
};

constexpr auto all_rules = std::to_array<Rule>({
    {rules::hoist_view_over_linear, true},
    {rules::merge_views},
    {rules::transpose_within_matmul},
    {rules::fuse_gelu},
    {rules::fuse_position_embedding},
    {rules::fuse_global_average},
    {rules::hoist_pointwise_over_reshapes},
});

/// The second finds what the first has cleared the way for, such as a linear layer that is left with one reader.
constexpr int simplifying_passes = 2;

/// Gets a node, the result of its copy, and whether that is its first input's only reader.
using Rewrite = std::function<Tensor(const Node&, Tensor, bool)>;

Tensor apply_rules(const Node& /*node*/, Tensor y, bool is_only_reader) {
  for (const Rule& rule : all_rules) {
    if (rule.replaces_input && !is_only_reader) continue;
    if (const rules::Rewritten better = rule.apply(y)) return *better;
  }
  return y;
}

// Adds each node to the graph again, or what a rule makes of it, since a graph's ids rise in the order of its nodes.
void rewrite_nodes(Graph& graph, std::span<ValueId> kept, const Rewrite& rewrite) {
  const std::vector<Node> nodes = graph.nodes();
  std::vector<int> readers(graph.values().size());
  for (const ValueId value : kept) ++readers[value];
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  std::vector<ValueId> renumbered(graph.values().size());
  std::iota(renumbered.begin(), renumbered.end(), 0);
  std::map<ValueId, int> new_readers;

  for (const Node& node : nodes) {
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = renumbered[input];
    graph.set_origin(node.origin);
    std::vector<ValueId> outputs = graph.add_node(node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) graph.rename(outputs[i], graph.values()[node.outputs[i]].name);
    if (outputs.size() == 1 && !inputs.empty()) {
      outputs[0] = rewrite(node, {graph, outputs[0]}, new_readers[inputs[0]] == 1).id();
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      renumbered[node.outputs[i]] = outputs[i];
      new_readers[outputs[i]] += readers[node.outputs[i]];
    }
  }
  for (ValueId& value : kept) value = renumbered[value];
  graph.remove_dead_nodes(kept);
}

}  // namespace

std::vector<ValueId> simplify(Graph& graph, std::span<const ValueId> kept) {
  std::vector<ValueId> ids(kept.begin(), kept.end());
  graph.remove_dead_nodes(ids);
  for (int pass = 0; pass < simplifying_passes; ++pass) rewrite_nodes(graph, ids, apply_rules);
  SliceJoiner join_slices(graph);
  rewrite_nodes(graph, ids, [&](const Node& node, Tensor y, bool /*is_only_reader*/) { return join_slices(node, y); });
  return ids;
}

}  // namespace lockstep::ops
