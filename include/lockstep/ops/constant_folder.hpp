#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// A tensor's elements, as numbers.
struct FoldedTensor {
  /// Of the tensor's rank, and 1 along each axis on which nothing varies. So a mask costs the same for any batch.
  Shape shape;
  std::vector<float> values;

  /// `index` may have further leading axes, as in a broadcast.
  float at(std::span<const int64_t> index) const;
};

/// Computes on the host what depends on no input of a graph. It knows the exact ops, from which masks and positions are
/// made. It serves one graph, which may grow meanwhile, and computes nothing twice.
class ConstantFolder {
 public:
  /// Null if the tensor depends on an input, takes an op that is not known here, or is too large.
  const FoldedTensor* fold(Tensor tensor);

 private:
  std::optional<FoldedTensor> compute(const Graph& graph, const Node& node) const;

  std::map<ValueId, std::optional<FoldedTensor>> folded_;
};

}  // namespace lockstep::ops
