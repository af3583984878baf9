#pragma once

// Where the batch lies in a tensor, which may have it on any axis, or folded into one. Element i, in row-major order,
// belongs to the sample (i / stride) % batch. So a reshape keeps the stride.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

/// None for a tensor that holds no samples.
using SampleStride = std::optional<int64_t>;

/// Where a tensor's samples lie, by its shape.
struct BatchAxis {
  size_t axis = 0;
  int64_t step = 1;  ///< How many positions of that axis go from one sample to the next.
};

/// None if a reshape has cut the batch across two axes.
std::optional<BatchAxis> batch_axis(const Shape& shape, int64_t stride, int64_t batch);

/// What a node does with the samples in its inputs.
struct SampleFlow {
  std::vector<SampleStride> strides;  ///< For each output. If it mixes, they are a best guess.
  bool mixes = false;                 ///< Some element of an output depends on another sample than its own.
};

/// The batch is at least 2. A batch norm does not count as mixing. An op that is no primitive and has no decomposition
/// is taken to work on each index of axis 0 alone.
SampleFlow follow_samples(const Graph& graph, const Node& node, std::span<const SampleStride> inputs, int64_t batch);

/// Follows the samples through a graph, which may still grow.
class SampleStrides {
 public:
  SampleStrides(const Graph& graph, int64_t batch) : graph_(&graph), batch_(batch) {}

  /// Says that an input has the batch as axis 0, or at `stride`, before `of` has passed a node that reads it.
  void add_input(ValueId input, SampleStride stride = std::nullopt);
  /// None also in a batch of 1.
  SampleStride of(ValueId value);
  /// Whether a node that `of` has passed mixes samples.
  bool mixes() const { return mixes_; }

 private:
  SampleStride known(ValueId value) const;

  const Graph* graph_;
  int64_t batch_;
  size_t followed_ = 0;
  std::map<ValueId, int64_t> strides_;
  bool mixes_ = false;
};

}  // namespace lockstep::ops
