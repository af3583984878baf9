#pragma once

// Where the batch lies in a tensor, which may have it on any axis, or folded into one. Element i, in row-major order,
// belongs to the sample (i / stride) % batch. So a reshape keeps the stride.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::batch {

/// None for a tensor that holds no samples.
using SampleStride = std::optional<int64_t>;

/// What a node does with the samples in its inputs.
struct SampleFlow {
  std::vector<SampleStride> strides;  ///< For each output.
  bool mixes = false;                 ///< Some element of an output depends on another sample than its own.
};

/// The batch is at least 2. A batch norm does not count as mixing. An op that is no primitive and has no decomposition
/// is taken to work on each index of axis 0 alone.
SampleFlow follow_samples(const Graph& graph, const Node& node, std::span<const SampleStride> inputs, int64_t batch);

}  // namespace lockstep::batch
