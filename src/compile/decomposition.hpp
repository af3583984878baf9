#pragma once

#include <span>
#include <vector>

#include "lockstep/device/backend.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// A graph's nodes, as ops that one back end has kernels for.
struct Decomposed {
  std::vector<Node> nodes;
  std::vector<Value> values;  ///< The graph's, and then those within decompositions.
};

/// Replaces each op that the back end has no kernel for by its decomposition, and leaves out those whose results are
/// empty. The `bound` values keep their ids.
Decomposed decompose(const Graph& graph, std::span<const ValueId> bound, const Backend& backend);

}  // namespace lockstep
