#include "runtime/plan/graph_copy.hpp"

namespace lockstep {

Graph copy_of(const Graph& graph, const GraphChanges& changes) {
  Graph copy;
  const auto add_inputs_before = [&](ValueId end) {
    for (ValueId input = copy.values().size(); input < end; ++input) {
      copy.add_input(graph.values()[input].name, changes.input_type(input, graph.values()[input].type));
      copy.set_precision(input, graph.values()[input].precision);
    }
  };
  for (const Node& node : graph.nodes()) {
    if (node.outputs.front() > changes.last_computed) break;
    add_inputs_before(node.outputs.front());
    copy.set_origin(node.origin);
    for (const ValueId output : copy.add_node(changes.op(node), node.inputs))
      copy.rename(output, graph.values()[output].name);
  }
  // What was left out becomes inputs that nothing reads.
  add_inputs_before(graph.values().size());
  return copy;
}

}  // namespace lockstep
