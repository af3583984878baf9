#include "compile/fusion.hpp"

#include <map>

#include "lockstep/ops/pointwise.hpp"

namespace lockstep {
namespace {

const std::vector<ops::PointwiseFunction>& chain_of(const Node& node) {
  return static_cast<const ops::Pointwise&>(*node.op).chain;
}

Node join(const Node& first, const Node& second) {
  std::vector<ops::PointwiseFunction> chain = chain_of(first);
  chain.insert(chain.end(), chain_of(second).begin(), chain_of(second).end());
  std::vector<ValueId> inputs = first.inputs;
  inputs.insert(inputs.end(), second.inputs.begin() + 1, second.inputs.end());
  return {.op = std::make_shared<ops::Pointwise>(std::move(chain)),
          .inputs = std::move(inputs),
          .outputs = second.outputs,
          .origin = second.origin};
}

}  // namespace

std::vector<Node> fuse_pointwise_chains(const Graph& graph, std::span<const ValueId> bound) {
  std::vector<int> readers(graph.values().size());
  for (const ValueId value : bound) ++readers[value];
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) ++readers[input];
  }

  std::vector<Node> nodes = graph.nodes();
  std::map<ValueId, Node*> open_chains;  // By the value that each gives.
  for (Node& node : nodes) {
    if (node.op->kind() != ops::Pointwise::name) continue;
    const auto feeder = open_chains.find(node.inputs.front());
    if (feeder != open_chains.end() &&
        chain_of(*feeder->second).size() + chain_of(node).size() <= ops::Pointwise::max_chain) {
      node = join(*feeder->second, node);
      feeder->second->op = nullptr;
    }
    if (readers[node.outputs.front()] == 1) open_chains[node.outputs.front()] = &node;
  }
  std::erase_if(nodes, [](const Node& node) { return node.op == nullptr; });
  return nodes;
}

}  // namespace lockstep
