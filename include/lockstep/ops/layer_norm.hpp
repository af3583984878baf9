#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (x [..., width], optionally weight [width], then optionally bias [width])
///   → (y, each row's mean [rows], each row's 1 / √(biased variance + eps) [rows])
struct LayerNorm : NamedOp<LayerNorm> {
  static constexpr std::string_view name = "layer_norm";
  explicit LayerNorm(double epsilon) : eps(epsilon) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  double eps;
};

/// (dy, x, mean, inverse deviation, optionally weight) → (dx, and with a weight also dweight and dbias)
struct LayerNormGradient : NamedOp<LayerNormGradient> {
  static constexpr std::string_view name = "layer_norm_gradient";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
};

}  // namespace lockstep::ops
