#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (any number of tensors that differ only along `axis`) → all of them, one after another along it.
struct Concat : NamedOp<Concat> {
  static constexpr std::string_view name = "concat";
  explicit Concat(size_t joined_axis) : axis(joined_axis) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  size_t axis;
};

/// (dy) → its `size` positions from `begin` on along `axis`: the gradient of one of the joined tensors.
struct ConcatGradient : NamedOp<ConcatGradient> {
  static constexpr std::string_view name = "concat_gradient";
  ConcatGradient(size_t joined_axis, int64_t first, int64_t count) : axis(joined_axis), begin(first), size(count) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  size_t axis;
  int64_t begin;
  int64_t size;
};

}  // namespace lockstep::ops
