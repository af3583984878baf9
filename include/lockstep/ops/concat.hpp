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

}  // namespace lockstep::ops
