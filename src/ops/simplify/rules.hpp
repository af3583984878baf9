#pragma once

// A rule looks at how a tensor is computed. If it knows a better way, it adds that to the graph and returns the result.

#include <optional>
#include <vector>

#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops::rules {

using Rewritten = std::optional<Tensor>;

/// Reshapes, permutes and slices, or a `cat` of such, that together only reshape or permute one tensor.
Rewritten merge_views(Tensor y);
/// A reshape of a linear layer's rows moves to its input, and so does a permute that cancels one there. Nothing else
/// may read the layer's output.
Rewritten hoist_view_over_linear(Tensor y);
/// An activation or a sum moves ahead of its inputs' reshapes, where it can be an epilogue and keep its layout.
Rewritten hoist_pointwise_over_reshapes(Tensor y);
/// A product takes a transposed factor as it lies.
Rewritten transpose_within_matmul(Tensor y);

/// Either form of GELU, written out.
Rewritten fuse_gelu(Tensor y);
/// `x + embedding(arange(tokens))`, or `x + table[:tokens]`.
Rewritten fuse_position_embedding(Tensor y);
/// `x.mean((2, 3))`, which so reads an image in any layout.
Rewritten fuse_global_average(Tensor y);

/// The op that computes a tensor, and what from.
template <typename ConcreteOp>
struct Produced {
  ConcreteOp op;
  std::vector<Tensor> inputs;
  Origin origin;
};

/// None if `y` is not the first output of such an op.
template <typename ConcreteOp>
std::optional<Produced<ConcreteOp>> produced_by(Tensor y) {
  const Node* node = y.graph().producer(y.id());
  const ConcreteOp* op = node != nullptr && node->outputs.front() == y.id() ? node->op->as<ConcreteOp>() : nullptr;
  if (op == nullptr) return std::nullopt;
  return Produced<ConcreteOp>{*op, tensors_of(y.graph(), node->inputs), node->origin};
}

}  // namespace lockstep::ops::rules
