#pragma once

#include <span>

#include "lockstep/compile/plan.hpp"
#include "lockstep/device/backend.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep {

struct CompileOptions {
  /// Off for diagnosis, where each op's result must be seen, also one that nothing needs.
  bool fuse = true;
  /// Inputs that stay the same from one run of the plan to the next. Their reorders become its prologue.
  std::vector<ValueId> constants;
  /// Results that are added to what their memory holds.
  std::vector<ValueId> accumulated;
};

/// Decomposes the ops that the back end has no kernel for, drops those that nothing needs, fuses, prepares kernels,
/// inserts the reorders that they need, and plans memory from the values' lifetimes.
///
/// The caller provides the memory of the `bound` values, which are row-major: every input that the graph reads, and
/// each result that it wants. Only an op that works in place writes to an input; its result is found there.
Plan compile(const Graph& graph, std::span<const ValueId> bound, Backend& backend, const CompileOptions& options = {});

/// The plan for one op. Its bound values are the inputs, then those outputs that are not written in place.
Plan compile_op(std::shared_ptr<const Op> op, const std::vector<TensorType>& inputs, Backend& backend);

}  // namespace lockstep
