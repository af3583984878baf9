#pragma once

#include "lockstep/ops/composite.hpp"

namespace lockstep::ops {

/// (x [..., width], and optionally weight [width]) → x over the root mean square of its last axis, times the weight
struct RmsNorm : NamedOp<RmsNorm, Composite> {
  static constexpr std::string_view name = "rms_norm";
  explicit RmsNorm(double epsilon) : eps(epsilon) {}
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  double eps;
};

/// (dy, x, and optionally weight) → (dx, and if `of_weight` also dweight)
struct RmsNormGradient : NamedOp<RmsNormGradient, Composite> {
  static constexpr std::string_view name = "rms_norm_gradient";
  RmsNormGradient(double epsilon, bool trains_weight) : eps(epsilon), of_weight(trains_weight) {}
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;

  double eps;
  bool of_weight;
};

/// (x [n, channels, ...], and optionally weight and bias [channels]) → x, with each sample's groups of channels
/// standardised, times the weight plus the bias. The groups must divide the channels.
struct GroupNorm : NamedOp<GroupNorm, Composite> {
  static constexpr std::string_view name = "group_norm";
  GroupNorm(int64_t group_count, double epsilon) : groups(group_count), eps(epsilon) {}
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;

  int64_t groups;
  double eps;
};

}  // namespace lockstep::ops
