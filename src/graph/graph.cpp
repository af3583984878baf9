#include "lockstep/graph/graph.hpp"

#include <algorithm>
#include <set>

#include "lockstep/core/error.hpp"

namespace lockstep {

std::string to_string(const Origin& origin) {
  return (origin.backward ? "backward, " : "forward, ") + origin.layer + " (" + origin.type + ")";
}

ValueId Graph::add_input(std::string name, TensorType type) {
  values_.push_back({.type = std::move(type), .name = std::move(name)});
  return values_.size() - 1;
}

std::vector<ValueId> Graph::add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs) {
  // Loops are unrolled, so a long sequence or a damaged file could otherwise take all memory.
  constexpr size_t max_values = size_t{1} << 21;
  if (values_.size() >= max_values) refuse("needs a graph of more than {} tensors", max_values);
  std::vector<ValueId> outputs;
  for (TensorType& type : op->infer(types(inputs))) {
    outputs.push_back(values_.size());
    values_.push_back(
        {.type = std::move(type), .name = origin_.layer + (origin_.backward ? ".grad_input" : ".output")});
  }
  nodes_.push_back({.op = std::move(op), .inputs = std::move(inputs), .outputs = outputs, .origin = origin_});
  return outputs;
}

void Graph::append(const Graph& body, std::span<const ValueId> results, std::map<ValueId, ValueId>& ids) {
  for (Node& node : live_nodes(body.nodes(), results)) {
    for (ValueId& input : node.inputs) input = ids.at(input);
    const std::vector<ValueId> outputs = add_node(node.op, node.inputs);
    for (size_t i = 0; i < outputs.size(); ++i) ids[node.outputs[i]] = outputs[i];
  }
}

void Graph::remove_dead_nodes(std::span<const ValueId> results) { nodes_ = live_nodes(nodes_, results); }

const Node* Graph::producer(ValueId value) const {
  const auto found = std::ranges::lower_bound(nodes_, value, {}, [](const Node& node) { return node.outputs.back(); });
  return found != nodes_.end() && found->outputs.front() <= value ? &*found : nullptr;
}

std::vector<TensorType> Graph::types(std::span<const ValueId> values) const {
  std::vector<TensorType> list;
  list.reserve(values.size());
  for (const ValueId value : values) list.push_back(values_.at(value).type);
  return list;
}

std::vector<Node> live_nodes(std::span<const Node> nodes, std::span<const ValueId> results) {
  std::set<ValueId> needed(results.begin(), results.end());
  std::vector<Node> live;
  for (size_t index = nodes.size(); index-- > 0;) {
    const Node& node = nodes[index];
    bool is_live = false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      is_live = is_live || needed.contains(node.outputs[i]) || (node.op->aliased_input(i) && !node.op->is_view());
    }
    if (!is_live) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    live.push_back(node);
  }
  std::ranges::reverse(live);
  return live;
}

}  // namespace lockstep
