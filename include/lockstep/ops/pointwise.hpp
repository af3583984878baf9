#pragma once

#include <utility>

#include "lockstep/core/host_device.hpp"
#include "lockstep/graph/op.hpp"

namespace lockstep::ops {

/// The few functions that back ends tune by hand, and can apply as the epilogue of a product or a norm. The list is
/// closed: write any other function with `Tensor`, which runs it as an `Elementwise` on every back end.
/// Every activation passes a NaN on, `relu` too: the guards depend on it.
enum class PointwiseFunction {
  relu,
  gelu,       ///< By erf.
  gelu_tanh,  ///< PyTorch's `approximate="tanh"`.
  tanh,
  sigmoid,
  // The rest take an operand. In a gradient, the running value is dy.
  add,
  relu_gradient,       ///< The operand is y. It is 0 where y ≤ 0, so a NaN lets dy through.
  gelu_gradient,       ///< The operand is x.
  gelu_tanh_gradient,  ///< The operand is x.
  tanh_gradient,       ///< The operand is y.
  sigmoid_gradient,    ///< The operand is y.
};

LOCKSTEP_HOST_DEVICE constexpr bool takes_operand(PointwiseFunction function) {
  return function >= PointwiseFunction::add;
}

/// (x, then one operand for each function that takes one) → the chain of functions, applied in turn to each element.
/// All tensors have one shape. Layers emit chains of one, and `compile` joins them to save passes over memory.
/// Its kernels must set `may_overwrite_input`: gradients are accumulated in place with it.
struct Pointwise : NamedOp<Pointwise> {
  static constexpr std::string_view name = "pointwise";
  static constexpr size_t max_chain = 4;
  explicit Pointwise(PointwiseFunction function) : chain{function} {}
  explicit Pointwise(std::vector<PointwiseFunction> functions) : chain(std::move(functions)) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  InputGradients gradient(Graph& graph, const GradientRequest& request) const override;
  std::vector<ValueId> decompose(Graph& graph, std::span<const ValueId> inputs) const override;

  std::vector<PointwiseFunction> chain;
};

/// Adds a + b to the graph.
ValueId add(Graph& graph, ValueId a, ValueId b);

}  // namespace lockstep::ops
