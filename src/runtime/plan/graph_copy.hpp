#pragma once

#include <functional>

#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// What a copy of a graph does otherwise.
struct GraphChanges {
  std::function<TensorType(ValueId, TensorType)> input_type = [](ValueId, TensorType type) { return type; };
  std::function<std::shared_ptr<const Op>(const Node&)> op = [](const Node& node) { return node.op; };
  ValueId last_computed = -1;  ///< The nodes after the one that gives this value are left out.
};

/// Its values keep their ids, and their types are inferred anew.
Graph copy_of(const Graph& graph, const GraphChanges& changes);

}  // namespace lockstep
