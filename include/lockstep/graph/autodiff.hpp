#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep {

struct BackwardRequest {
  std::vector<ValueId> outputs;
  std::vector<ValueId> output_gradients;  ///< One for each of `outputs`.
  std::vector<ValueId> with_respect_to;
  /// Adds the sum of two values to the graph. The gradients of a value that is used twice are summed with it.
  std::function<ValueId(Graph&, ValueId, ValueId)> add;
};

/// Appends the backward pass to `graph`, and returns the gradient of each of `with_respect_to`, or none where it is
/// zero for any input. No other gradient is computed, unless it leads to one of these. Gradients flow through floats
/// alone. It refuses an op on the way that has no gradient. `ops::grad` is the usual way to call it.
std::vector<std::optional<ValueId>> add_backward(Graph& graph, const BackwardRequest& request);

}  // namespace lockstep
