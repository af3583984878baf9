#include "compile/recomputation.hpp"

#include <map>
#include <utility>

#include "lockstep/ops/nn/swiglu.hpp"
#include "lockstep/ops/norms.hpp"

namespace lockstep {
namespace {

bool is_cheap(const Node& node) {
  return !node.origin.backward && (node.op->kind() == ops::RmsNorm::name || node.op->kind() == ops::SwiGlu::name);
}

}  // namespace

Decomposed recompute_cheap_results(Decomposed program) {
  std::map<ValueId, Node> cheap;     // By their results.
  std::map<ValueId, ValueId> again;  // Each one's second result.
  std::vector<Node> nodes;
  for (Node& node : program.nodes) {
    if (is_cheap(node)) cheap.emplace(node.outputs.front(), node);
    for (ValueId& input : node.inputs) {
      if (!node.origin.backward || !cheap.contains(input)) continue;
      if (again.emplace(input, program.values.size()).second) {
        Node& twin = nodes.emplace_back(cheap.at(input));
        twin.outputs = {program.values.size()};
        twin.origin.backward = true;
        program.values.push_back(program.values[input]);
      }
      input = again.at(input);
    }
    nodes.push_back(std::move(node));
  }
  program.nodes = std::move(nodes);
  return program;
}

}  // namespace lockstep
