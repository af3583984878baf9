#include "lockstep/ops/pool2d.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {
namespace {

TensorType pooled(const Window& window, const Shape& x) {
  // Otherwise a window could hold nothing but padding.
  if (2 * window.padding[0] > window.size[0] || 2 * window.padding[1] > window.size[1]) {
    refuse("has a padding of more than half its kernel_size\n  Lower the padding.");
  }
  const Extent positions = window_positions(window, x);
  return {.shape = {x[0], x[1], positions[0], positions[1]}};
}

}  // namespace

std::vector<TensorType> MaxPool2d::infer(std::span<const TensorType> inputs) const {
  return {pooled(window, inputs[0].shape)};
}

InputGradients MaxPool2d::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(MaxPool2dGradient(window), {request.output_gradient(), request.inputs[0]})};
}

std::vector<TensorType> MaxPool2dGradient::infer(std::span<const TensorType> inputs) const { return {inputs[1]}; }

std::vector<TensorType> AvgPool2d::infer(std::span<const TensorType> inputs) const {
  return {pooled(averaging.window, inputs[0].shape)};
}

InputGradients AvgPool2d::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(AvgPool2dGradient(averaging, graph.shape(request.inputs[0])), {request.output_gradient()})};
}

std::vector<TensorType> AvgPool2dGradient::infer(std::span<const TensorType> /*inputs*/) const {
  return {{.shape = input_shape}};
}

}  // namespace lockstep::ops
