#pragma once

#include <span>
#include <vector>

#include "lockstep/device/backend.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// What one kernel computes: an op, and then some functions of its first output. Their operands follow its inputs.
struct FusedNode : Node {
  std::vector<ops::PointwiseFunction> epilogue;
  bool sums_rows = false;  ///< Its last output is the bias gradient of its first.
};

/// It knows nothing yet of how the inputs lie.
KernelRequest request_for(const FusedNode& node, std::span<const Value> values, const Backend& backend);

std::vector<FusedNode> unfused(std::span<const Node> nodes);

/// No node that comes before such a one may be moved past it: it may overwrite what that node reads.
bool writes_in_place(const Node& node);

/// Where nothing else needs the value between them, a pointwise op becomes the epilogue of the op that feeds it if the
/// back end takes that, or else joins the pointwise op that feeds it. A bias gradient joins the op that feeds it
/// if the back end takes that.
std::vector<FusedNode> fuse_epilogues(std::span<const Node> nodes, std::span<const Value> values,
                                      std::span<const ValueId> bound, const Backend& backend);

}  // namespace lockstep
