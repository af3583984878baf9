#pragma once

// A loss is where the backward pass starts. With `with_gradient`, its second output is the gradient of the summed loss
// by its first input, which shares the work of the first. Nothing is divided here: only the update knows the global
// count of targets.

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// One row of a loss's first output, f32 [rows, 3].
struct LossTerm {
  float loss;
  float targets;  ///< How many targets `loss` is the sum over.
  float hits;     ///< How many of them were predicted.
};

/// (logits [..., classes], labels i32 [...]) → (a term for each label, optionally dlogits)
/// A hit is a label that is the first of its row's largest logits. A row with a NaN has a NaN loss and no hit.
struct CrossEntropy : NamedOp<CrossEntropy> {
  static constexpr std::string_view name = "cross_entropy";
  CrossEntropy(float smoothing, bool gradient_too) : label_smoothing(smoothing), with_gradient(gradient_too) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  float label_smoothing;
  bool with_gradient;
};

/// (prediction [n, ...], target of as many elements) → (a term for each sample, optionally dprediction)
/// A term sums its sample's squared errors, and has no hits.
struct SquaredError : NamedOp<SquaredError> {
  static constexpr std::string_view name = "squared_error";
  explicit SquaredError(bool gradient_too) : with_gradient(gradient_too) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  bool with_gradient;
};

}  // namespace lockstep::ops
