#pragma once

#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// Turns many slices of one tensor into one `Split`. A loop over a sequence's steps has one for each, and their
/// gradients, each padded to the whole, would cost the square of the length.
class SliceJoiner {
 public:
  explicit SliceJoiner(const Graph& graph);

  /// `y` is the result of a copy of the graph's `node`. Returns what stands for it.
  Tensor operator()(const Node& node, Tensor y);

 private:
  struct Group {
    std::set<std::pair<int64_t, int64_t>> ranges;
    std::map<int64_t, Tensor> parts;  ///< By where they begin.
  };

  /// The tensor behind any reshapes, the shape in which it is sliced, and the axis.
  using Key = std::tuple<ValueId, Shape, size_t>;

  std::map<Key, Group> groups_;
  std::map<ValueId, Group*> group_of_;  ///< By a slice's result.
};

}  // namespace lockstep::ops
