#pragma once

#include "lockstep/ops/composite.hpp"

namespace lockstep::ops {

/// (gate, up), of one shape → silu(gate) × up
struct SwiGlu : NamedOp<SwiGlu, Composite> {
  static constexpr std::string_view name = "swiglu";
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
};

/// (dy, gate, up) → (dgate, dup)
struct SwiGluGradient : NamedOp<SwiGluGradient, Composite> {
  static constexpr std::string_view name = "swiglu_gradient";
  std::vector<Tensor> forward(std::span<const Tensor> inputs) const override;
};

}  // namespace lockstep::ops
