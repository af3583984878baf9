#pragma once

// A language model's scores, one for each token and each word of its vocabulary, can take more memory than all the
// rest. So the head, the loss and the head's gradient run on one piece of the tokens after the other.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep {

/// Where a backward pass starts: values, and the loss's gradient by each.
struct BackwardStart {
  std::vector<ValueId> values;
  std::vector<ValueId> gradients;
};

struct PiecewiseLoss {
  ValueId terms = 0;
  ValueId first_scores = 0;
  BackwardStart start;  ///< The head's inputs and its trained weights.
};

struct PiecewiseRequest {
  ValueId scores = 0;  ///< [..., classes]
  ValueId labels = 0;  ///< [...]
  /// Gives the terms for some rows of those two and, in training, the gradient by these scores.
  std::function<std::vector<ValueId>(ValueId scores, ValueId labels)> add_loss;
  std::span<const ValueId> frozen;  ///< The weights that take no gradient.
};

/// Takes the nodes that give the `scores` out of the graph. Nothing is changed or returned if one piece would do, or
/// if the scores are not a sum of linear layers.
std::optional<PiecewiseLoss> add_piecewise_loss(Graph& graph, const PiecewiseRequest& request);

}  // namespace lockstep
