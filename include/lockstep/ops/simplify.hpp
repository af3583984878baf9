#pragma once

#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

/// Rewrites a forward pass, as PyTorch code spells it, into the ops that a preset would use: without the copies that
/// cancel, and with fused ops for what was written by hand. It changes results only by rounding.
///
/// Returns the new ids of the `kept` values. The graph's inputs keep theirs, and no other value is computed any more.
/// No op may work in place.
std::vector<ValueId> simplify(Graph& graph, std::span<const ValueId> kept);

}  // namespace lockstep::ops
