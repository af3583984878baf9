#pragma once

// A loss may divide before it sums, as in `(losses * mask / mask.sum()).sum()` or `(losses / batch).sum()`. A pass can
// compute those few ops again with the whole batch's counts. The batch's size is baked into them, so it must come out
// of the sum as a factor.

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/ops/tensor.hpp"
#include "objective/batch/batch_trace.hpp"

namespace lockstep::batch {

/// For each sum over the batch: the power of the batch's size that its terms are in proportion to, given the counts.
/// None if a sample's values depend on the batch in any other way.
std::optional<std::map<ValueId, int>> powers_within_sums(const BatchTrace& trace);

/// Adds the nodes that give `results` from other values than before, and returns the new results.
std::vector<ops::Tensor> with_replaced(std::span<const ops::Tensor> results, std::map<ValueId, ValueId> replacements);

}  // namespace lockstep::batch
