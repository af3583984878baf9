#pragma once

// A rule looks at how a tensor is computed. If it knows a better way, it adds that to the graph and returns the result.

#include <map>
#include <optional>
#include <vector>

#include "lockstep/ops/constant_folder.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops::rules {

using Rewritten = std::optional<Tensor>;

/// What a rule cannot see in a tensor's producers.
struct Knowledge {
  /// If so, a rule may compute it in another way without its being computed twice.
  bool is_read_once(Tensor x) { return readers[x.id()] == 1; }

  std::map<ValueId, int> readers;  ///< Never too few. The caller is one.
  ConstantFolder constants;
};

/// Reshapes, permutes and slices, or a `cat` of such, that together only reshape or permute one tensor.
Rewritten merge_views(Tensor y, Knowledge& known);
/// A reshape of a linear layer's rows moves to its input, and so does a permute that cancels one there.
Rewritten hoist_view_over_linear(Tensor y, Knowledge& known);
/// An activation or a sum moves ahead of its inputs' reshapes, where it can be an epilogue and keep its layout.
Rewritten hoist_pointwise_over_reshapes(Tensor y, Knowledge& known);
/// A product takes a transposed factor as it lies.
Rewritten transpose_within_matmul(Tensor y, Knowledge& known);

/// `softmax(q @ k.mT * scale) @ v`, with any dropout, and no mask but a causal one.
Rewritten fuse_attention(Tensor y, Knowledge& known);
/// Either form of GELU, written out.
Rewritten fuse_gelu(Tensor y, Knowledge& known);
/// `x + embedding(arange(tokens))`, or `x + table[:tokens]`.
Rewritten fuse_position_embedding(Tensor y, Knowledge& known);
/// `x.mean((2, 3))`, which so reads an image in any layout.
Rewritten fuse_global_average(Tensor y, Knowledge& known);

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

Tensor behind_reshape(Tensor x);

/// The operands of `x` if it is the function `op` of floats, and else none.
std::vector<Operand> operands_of(const Operand& x, ScalarOp op);

/// A tensor's factors, as far as they can be told apart.
struct Product {
  explicit Product(Tensor x) { multiply_by(x, 0); }

  double coefficient = 1;
  std::vector<Tensor> factors;

 private:
  void multiply_by(const Operand& x, int depth);
};

/// No formula that is looked for is nested more deeply.
inline constexpr int deepest_formula = 8;

}  // namespace lockstep::ops::rules
