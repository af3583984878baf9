#include "lockstep/ops/reshape.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

std::vector<TensorType> Reshape::infer(std::span<const TensorType> inputs) const {
  expect(element_count(shape) == inputs[0].elements(), "a reshape keeps the count of elements");
  return {{.shape = shape, .dtype = inputs[0].dtype}};
}

InputGradients Reshape::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(Reshape(graph.shape(request.inputs[0])), {request.output_gradient()})};
}

std::vector<TensorType> Reorder::infer(std::span<const TensorType> inputs) const {
  expect(from == to || (inputs[0].shape.size() == 4 && inputs[0].dtype == DType::f32), "only 4-D floats change layout");
  expect(from_precision == to_precision || inputs[0].dtype == DType::f32, "only floats change precision");
  return {inputs[0]};
}

}  // namespace lockstep::ops
