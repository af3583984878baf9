#pragma once

#include <span>
#include <vector>

#include "aten/scope.hpp"

namespace lockstep::aten {

/// For each node, whether it writes to a tensor, or is needed by one that does or by the `outputs`. Export keeps
/// dead code, such as a metric that is computed and dropped. Asserts count as dead too.
std::vector<bool> find_live_nodes(std::span<const pt2::Node> nodes, const Arguments& outputs);

}  // namespace lockstep::aten
