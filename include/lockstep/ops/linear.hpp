#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (x [..., in], weight [out, in], optionally bias [out]) → x·weightᵀ + bias [..., out]
struct Linear : NamedOp<Linear> {
  static constexpr std::string_view name = "linear";
  explicit Linear(bool transposed = false) : weight_is_transposed(transposed) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;

  int64_t in_features(const Shape& weight) const { return weight.at(weight_is_transposed ? 0 : 1); }
  int64_t out_features(const Shape& weight) const { return weight.at(weight_is_transposed ? 1 : 0); }

  bool weight_is_transposed;  ///< It is [in, out], as `addmm` takes it.
};

/// (dy [..., out], weight [out, in]) → dx [..., in]
struct LinearInputGradient : NamedOp<LinearInputGradient> {
  static constexpr std::string_view name = "linear_input_gradient";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;
};

/// (dy [..., out], x [..., in]) → dweight [out, in]
struct LinearWeightGradient : NamedOp<LinearWeightGradient> {
  static constexpr std::string_view name = "linear_weight_gradient";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;
};

/// Each element of a layer's output is a dot product with one row of its weight, and either gradient costs the same.
double product_flops(const TensorType& output, const TensorType& weight);

}  // namespace lockstep::ops
