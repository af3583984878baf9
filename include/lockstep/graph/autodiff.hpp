#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep {

struct BackwardRequest {
  ValueId output = 0;
  ValueId output_gradient = 0;
  std::vector<ValueId> with_respect_to;
  /// Adds the sum of two values to the graph. The gradients of a value that is used twice are summed with it.
  std::function<ValueId(Graph&, ValueId, ValueId)> add;
};

/// Appends the backward pass to `graph`, and returns the gradient of each of `with_respect_to`, which `output` must
/// depend on. No other gradient is computed, unless it leads to one of these.
std::vector<ValueId> add_backward(Graph& graph, const BackwardRequest& request);

}  // namespace lockstep
