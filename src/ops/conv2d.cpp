#include "lockstep/ops/conv2d.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/bias.hpp"
#include "lockstep/ops/linear.hpp"

namespace lockstep::ops {

std::vector<TensorType> Conv2d::infer(std::span<const TensorType> inputs) const {
  const Shape& x = inputs[0].shape;
  const Shape& weight = inputs[1].shape;
  const Extent positions = window_positions(convolution.window, x);
  if (x[1] % convolution.groups != 0 || weight.at(0) % convolution.groups != 0) {
    refuse("has {} groups, which must divide both its {} input channels and its {} output channels", convolution.groups,
           x[1], weight[0]);
  }
  expect(weight == Shape{weight[0], x[1] / convolution.groups, convolution.window.size[0], convolution.window.size[1]},
         "a convolution's weight fits its input and its window");
  return {{.shape = {x[0], weight[0], positions[0], positions[1]}}};
}

InputGradients Conv2d::gradient(Graph& graph, const GradientRequest& request) const {
  const ValueId dy = request.output_gradient();
  const ValueId x = request.inputs[0];
  InputGradients gradients(request.inputs.size());
  if (gradients.size() > 2 && request.wanted[2]) gradients[2] = graph.add(BiasGradient(1), {dy});
  if (request.wanted[1]) gradients[1] = graph.add(Conv2dWeightGradient(convolution), {dy, x});
  if (request.wanted[0])
    gradients[0] = graph.add(Conv2dInputGradient(convolution, graph.shape(x)), {dy, request.inputs[1]});
  return gradients;
}

std::vector<TensorType> Conv2dInputGradient::infer(std::span<const TensorType> /*inputs*/) const {
  return {{.shape = input_shape}};
}

InputGradients Conv2dInputGradient::gradient(Graph& graph, const GradientRequest& request) const {
  const ValueId image = request.output_gradient();
  InputGradients gradients(2);
  if (request.wanted[1]) gradients[1] = graph.add(Conv2dWeightGradient(convolution), {request.inputs[0], image});
  if (request.wanted[0]) gradients[0] = graph.add(Conv2d(convolution), {image, request.inputs[1]});
  return gradients;
}

std::vector<TensorType> Conv2dWeightGradient::infer(std::span<const TensorType> inputs) const {
  const Extent& size = convolution.window.size;
  return {{.shape = {inputs[0].shape.at(1), inputs[1].shape.at(1) / convolution.groups, size[0], size[1]}}};
}

double Conv2d::flops(std::span<const TensorType> inputs) const {
  return product_flops(infer(inputs).front(), inputs[1]);
}

double Conv2dInputGradient::flops(std::span<const TensorType> inputs) const {
  return product_flops(inputs[0], inputs[1]);
}

double Conv2dWeightGradient::flops(std::span<const TensorType> inputs) const {
  return product_flops(inputs[0], infer(inputs).front());
}

}  // namespace lockstep::ops
