#include "lockstep/ops/pool2d.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

std::vector<TensorType> MaxPool2d::infer(std::span<const TensorType> inputs) const {
  // Otherwise a window could hold nothing but padding.
  if (2 * window.padding[0] > window.size[0] || 2 * window.padding[1] > window.size[1]) {
    refuse("has a padding of more than half its kernel_size\n  Lower the padding.");
  }
  const Shape& x = inputs[0].shape;
  const Extent positions = window_positions(window, x);
  return {{.shape = {x[0], x[1], positions[0], positions[1]}}};
}

InputGradients MaxPool2d::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(MaxPool2dGradient(window), {request.output_gradient, request.inputs[0]})};
}

std::vector<TensorType> MaxPool2dGradient::infer(std::span<const TensorType> inputs) const { return {inputs[1]}; }

}  // namespace lockstep::ops
