#pragma once

#include <string_view>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// A tensor with a label for each axis, as an equation's letters give them.
struct Labelled {
  Tensor tensor;
  std::vector<int> labels;
};

/// The product of the factors, summed over each label that `result` lacks. Axes of size 1 broadcast.
Tensor einsum(std::vector<Labelled> factors, const std::vector<int>& result);

/// As `torch.einsum`: "bhqd,bhkd->bhqk".
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace lockstep::ops
