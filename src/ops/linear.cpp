#include "lockstep/ops/linear.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/bias.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {
namespace {

TensorType with_last_axis(TensorType type, int64_t size) {
  type.shape.back() = size;
  return type;
}

}  // namespace

std::vector<TensorType> Linear::infer(std::span<const TensorType> inputs) const {
  const Shape& weight = inputs[1].shape;
  expect(inputs[0].shape.size() >= 2 && inputs[0].shape.back() == in_features(weight),
         "a linear weight fits its input");
  return {with_last_axis(inputs[0], out_features(weight))};
}

InputGradients Linear::gradient(Graph& graph, const GradientRequest& request) const {
  const ValueId dy = request.output_gradient();
  InputGradients gradients(request.inputs.size());
  // The parameters come first, so that their all-reduce can start early.
  if (gradients.size() > 2 && request.wanted[2])
    gradients[2] = graph.add(BiasGradient(graph.shape(dy).size() - 1), {dy});
  const ValueId x = request.inputs[0];
  const ValueId weight = request.inputs[1];
  if (weight_is_transposed) {
    if (request.wanted[1]) gradients[1] = graph.add(LinearWeightGradient(), {x, dy});
    if (request.wanted[0]) gradients[0] = graph.add(Linear(), {dy, weight});
  } else {
    if (request.wanted[1]) gradients[1] = graph.add(LinearWeightGradient(), {dy, x});
    if (request.wanted[0]) gradients[0] = graph.add(LinearInputGradient(), {dy, weight});
  }
  return gradients;
}

std::vector<TensorType> LinearInputGradient::infer(std::span<const TensorType> inputs) const {
  return {with_last_axis(inputs[0], inputs[1].shape.at(1))};
}

std::vector<TensorType> LinearWeightGradient::infer(std::span<const TensorType> inputs) const {
  return {{.shape = {inputs[0].shape.back(), inputs[1].shape.back()}}};
}

double product_flops(const TensorType& output, const TensorType& weight) {
  return 2 * static_cast<double>(output.elements()) * static_cast<double>(weight.elements()) /
         static_cast<double>(weight.shape.front());
}

double Linear::flops(std::span<const TensorType> inputs) const {
  return product_flops(weight_is_transposed ? inputs[0] : infer(inputs).front(), inputs[1]);
}

double LinearInputGradient::flops(std::span<const TensorType> inputs) const {
  return product_flops(inputs[0], inputs[1]);
}

double LinearWeightGradient::flops(std::span<const TensorType> inputs) const {
  return product_flops(inputs[0], infer(inputs).front());
}

std::vector<ValueId> Linear::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const Tensor product = matmul({graph, inputs[0]}, {graph, inputs[1]}, {.b = !weight_is_transposed});
  return {(inputs.size() > 2 ? product + Tensor(graph, inputs[2]) : product).id()};
}

std::vector<ValueId> LinearInputGradient::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  return {matmul({graph, inputs[0]}, {graph, inputs[1]}).id()};
}

std::vector<ValueId> LinearWeightGradient::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const auto rows = [](Tensor x) { return reshape(x, {-1, x.size(-1)}); };
  return {matmul(rows({graph, inputs[0]}), rows({graph, inputs[1]}), {.a = true}).id()};
}

}  // namespace lockstep::ops
