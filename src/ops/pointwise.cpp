#include "lockstep/ops/pointwise.hpp"

#include <algorithm>
#include <numbers>

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/tensor.hpp"
#include "ops/primitives/scalar.hpp"

namespace lockstep::ops {
namespace {

constexpr double sqrt_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

// `+` would give a `Pointwise` again.
Tensor plus(Tensor a, Tensor b) { return apply_scalar(ScalarOp::add, {a, b}); }

Tensor normal_cdf(Tensor x) { return (erf(x / std::numbers::sqrt2) + 1) * 0.5; }
Tensor normal_density(Tensor x) { return exp(x * x * -0.5) * (sqrt_2_over_pi / 2); }

// The approximation of the normal distribution by tanh.
Tensor tanh_cdf(Tensor x) { return sigmoid(((x * x * gelu_cubic) + 1) * x * (2 * sqrt_2_over_pi)); }
Tensor tanh_density(Tensor x, Tensor cdf) {
  return cdf * (1 - cdf) * ((x * x * (3 * gelu_cubic)) + 1) * (2 * sqrt_2_over_pi);
}

Tensor in_primitives(PointwiseFunction function, Tensor value, Tensor operand) {
  switch (function) {
    case PointwiseFunction::relu: return where(value < 0, 0, value);
    case PointwiseFunction::gelu: return value * normal_cdf(value);
    case PointwiseFunction::gelu_tanh: return value * tanh_cdf(value);
    case PointwiseFunction::tanh: return tanh(value);
    case PointwiseFunction::sigmoid: return sigmoid(value);
    case PointwiseFunction::add: return plus(value, operand);
    case PointwiseFunction::relu_gradient: return where(operand <= 0, 0, value);
    case PointwiseFunction::gelu_gradient: return value * plus(normal_cdf(operand), operand * normal_density(operand));
    case PointwiseFunction::gelu_tanh_gradient: {
      const Tensor cdf = tanh_cdf(operand);
      return value * plus(cdf, operand * tanh_density(operand, cdf));
    }
    case PointwiseFunction::tanh_gradient: return value * (1 - (operand * operand));
    case PointwiseFunction::sigmoid_gradient: return value * operand * (1 - operand);
  }
  fail(ExitCode::bug, "a bug in lockstep: there is no pointwise function {}", static_cast<int>(function));
}

}  // namespace

std::vector<TensorType> Pointwise::infer(std::span<const TensorType> inputs) const {
  expect(!chain.empty() && chain.size() <= max_chain, "a pointwise chain is neither empty nor too long");
  expect(std::ssize(inputs) == 1 + std::ranges::count_if(chain, takes_operand), "each function has its operand");
  for (const TensorType& input : inputs) expect(input == inputs[0], "pointwise inputs have one type");
  return {inputs[0]};
}

InputGradients Pointwise::gradient(Graph& graph, const GradientRequest& request) const {
  using enum PointwiseFunction;
  expect(chain.size() == 1, "gradients are taken before chains are joined");
  const ValueId dy = request.output_gradient();
  const ValueId x = request.inputs[0];
  // Where y serves as well as x, it is used: the next layer keeps y anyway, so x can be overwritten.
  const ValueId y = request.outputs[0];
  switch (chain.front()) {
    case relu: return {graph.add(Pointwise(relu_gradient), {dy, y})};
    case gelu: return {graph.add(Pointwise(gelu_gradient), {dy, x})};
    case gelu_tanh: return {graph.add(Pointwise(gelu_tanh_gradient), {dy, x})};
    case tanh: return {graph.add(Pointwise(tanh_gradient), {dy, y})};
    case sigmoid: return {graph.add(Pointwise(sigmoid_gradient), {dy, y})};
    case add: return {dy, dy};
    default: return Op::gradient(graph, request);
  }
}

ValueId add(Graph& graph, ValueId a, ValueId b) { return graph.add(Pointwise(PointwiseFunction::add), {a, b}); }

std::vector<ValueId> Pointwise::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  Tensor value(graph, inputs[0]);
  size_t next = 1;
  for (const PointwiseFunction function : chain) {
    value = in_primitives(function, value, takes_operand(function) ? Tensor(graph, inputs[next++]) : value);
  }
  return {value.id()};
}

}  // namespace lockstep::ops
