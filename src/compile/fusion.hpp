#pragma once

#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// The graph's nodes, with each pointwise op joined to the one that feeds it, where nothing else needs the value
/// between them.
std::vector<Node> fuse_pointwise_chains(const Graph& graph, std::span<const ValueId> bound);

}  // namespace lockstep
