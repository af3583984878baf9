#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (dy) → its sum over every axis but `axis`: the last for a linear layer, 1 for a convolution.
struct BiasGradient : NamedOp<BiasGradient> {
  static constexpr std::string_view name = "bias_gradient";
  explicit BiasGradient(size_t kept_axis) : axis(kept_axis) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  size_t axis;
};

}  // namespace lockstep::ops
