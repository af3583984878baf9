#pragma once

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// (source [n, 1, width], ends [n, k, width]) → the dot product of each end with its source [n, k]
struct EdgeScores : NamedOp<EdgeScores> {
  static constexpr std::string_view name = "edge_scores";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;
};

/// (dy [n, k], source, ends) → (dsource, dends)
struct EdgeScoresGradient : NamedOp<EdgeScoresGradient> {
  static constexpr std::string_view name = "edge_scores_gradient";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;
};

}  // namespace lockstep::ops
