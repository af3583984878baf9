#pragma once

#include <utility>

#include "lockstep/graph/op.hpp"
#include "lockstep/ops/window.hpp"

namespace lockstep::ops {

struct Convolution {
  Window window;
  int64_t groups = 1;
};

/// (x [n, in, h, w], weight [out, in / groups, kh, kw], optionally bias [out]) → y [n, out, oh, ow]
/// A cross-correlation with zero padding, as in PyTorch.
struct Conv2d : NamedOp<Conv2d> {
  static constexpr std::string_view name = "conv2d";
  explicit Conv2d(const Convolution& attributes) : convolution(attributes) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  double flops(std::span<const TensorType> inputs) const override;

  Convolution convolution;
};

/// (dy, weight) → dx. A stride loses x's size, so it is an attribute. It is also the transposed convolution.
struct Conv2dInputGradient : NamedOp<Conv2dInputGradient> {
  static constexpr std::string_view name = "conv2d_input_gradient";
  Conv2dInputGradient(const Convolution& attributes, Shape x) : convolution(attributes), input_shape(std::move(x)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  double flops(std::span<const TensorType> inputs) const override;

  Convolution convolution;
  Shape input_shape;
};

/// (dy, x) → dweight
struct Conv2dWeightGradient : NamedOp<Conv2dWeightGradient> {
  static constexpr std::string_view name = "conv2d_weight_gradient";
  explicit Conv2dWeightGradient(const Convolution& attributes) : convolution(attributes) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  double flops(std::span<const TensorType> inputs) const override;

  Convolution convolution;
};

}  // namespace lockstep::ops
