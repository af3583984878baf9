#pragma once

// A loss is where the backward pass starts. With `with_gradient`, its second output is the gradient of the summed loss
// by its first input, which shares the work of the first. Nothing is divided here: only the update knows the global
// count of targets.

#include <cstdint>
#include <utility>
#include <vector>

#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// One row of a loss's first output, f32 [rows, 4].
struct LossTerm {
  float loss;
  float targets;  ///< What a mean divides `loss` by: how many targets it is the sum over, each times its weight.
  float hits;     ///< How many of them were predicted.
  float count;    ///< How many there are, whatever their weights.
};

/// As in PyTorch's `cross_entropy`.
struct CrossEntropyOptions {
  float label_smoothing = 0;
  std::vector<float> class_weights;  ///< One for each class, or none.
  int32_t ignore_index = -100;
  bool channels_are_classes = false;  ///< The logits are [n, classes, height, width].
};

/// (logits [..., classes], labels i32 [...]) → (a term for each label, optionally dlogits)
/// A hit is a label that is the first of its row's largest logits. A row with a NaN has a NaN loss and no hit.
/// An ignored label has a term and a gradient of zeros, whatever its logits are.
/// A backward pass may also go through the terms' losses. It then computes dlogits, unless the op has given them.
struct CrossEntropy : NamedOp<CrossEntropy> {
  static constexpr std::string_view name = "cross_entropy";
  CrossEntropy(CrossEntropyOptions attributes, bool gradient_too)
      : options(std::move(attributes)), with_gradient(gradient_too) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;

  /// The layout of the logits and their gradient that puts a label's scores side by side.
  Layout layout() const { return options.channels_are_classes ? Layout::channels_last : Layout::row_major; }

  CrossEntropyOptions options;
  bool with_gradient;
};

/// Refuses an output whose shape differs from the targets' in more than axes of one, which PyTorch would broadcast.
void check_fits_targets(const Shape& output, const Shape& targets);

/// (prediction [n, ...], target of as many elements) → (a term for each sample, optionally dprediction)
/// A term sums its sample's squared errors, and has no hits.
struct SquaredError : NamedOp<SquaredError> {
  static constexpr std::string_view name = "squared_error";
  explicit SquaredError(bool gradient_too) : with_gradient(gradient_too) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  bool with_gradient;
};

/// (logits [n, ...], targets from 0 to 1, of as many elements) → (a term for each sample, optionally dlogits)
/// A term sums over its sample's elements. A hit is a logit above 0 for a target above ½, or at most 0 for any other.
struct BceWithLogits : NamedOp<BceWithLogits> {
  static constexpr std::string_view name = "bce_with_logits";
  explicit BceWithLogits(bool gradient_too) : with_gradient(gradient_too) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  bool with_gradient;
};

/// (scores [n, 1 + negatives] with the true node's first) → (a term for each edge, optionally dscores)
/// The loss is −log σ(true score) − Σ log σ(−negative's score), for one target. `hits` is the true node's reciprocal
/// rank, where each negative that does not score lower is ahead of it.
struct NegativeSampling : NamedOp<NegativeSampling> {
  static constexpr std::string_view name = "negative_sampling";
  explicit NegativeSampling(bool gradient_too) : with_gradient(gradient_too) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;

  bool with_gradient;
};

}  // namespace lockstep::ops
