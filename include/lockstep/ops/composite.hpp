#pragma once

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// An op that is written in other ops, and takes its shape rule, gradient and FLOPs from them. It runs on every back
/// end, and one that has a kernel under its name uses that instead.
///
///   struct Silu : NamedOp<Silu, Composite> {
///     static constexpr std::string_view name = "silu";
///     std::vector<Tensor> forward(std::span<const Tensor> x) const override { return {x[0] * sigmoid(x[0])}; }
///   };
///
/// Only its inputs are kept for the backward pass, which computes again what it needs of the rest. Where that is a
/// matrix product, write a plain function of tensors instead.
class Composite : public Op {
 public:
  virtual std::vector<Tensor> forward(std::span<const Tensor> inputs) const = 0;

  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const final;
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  double flops(std::span<const TensorType> inputs) const override;
};

}  // namespace lockstep::ops
