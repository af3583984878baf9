#include "lockstep/ops/concat.hpp"

#include "lockstep/core/error.hpp"
#include "lockstep/graph/graph.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

std::vector<TensorType> Concat::infer(std::span<const TensorType> inputs) const {
  const Shape& first = inputs[0].shape;
  if (axis >= first.size()) refuse("joins along dim {}, which its input {} lacks", axis, to_batch_string(first));
  Shape joined = first;
  for (const TensorType& input : inputs.subspan(1)) {
    Shape others = input.shape;
    if (others.size() == first.size()) others[axis] = first[axis];
    if (others != first) {
      refuse("needs inputs that differ only in dim {}, but gets {} and {}", axis, to_batch_string(first),
             to_batch_string(input.shape));
    }
    joined[axis] += input.shape[axis];
  }
  return {{.shape = joined}};
}

InputGradients Concat::gradient(Graph& graph, const GradientRequest& request) const {
  InputGradients gradients(request.inputs.size());
  int64_t begin = 0;
  for (size_t input = 0; input < gradients.size(); ++input) {
    const int64_t size = graph.shape(request.inputs[input])[axis];
    if (request.wanted[input]) gradients[input] = graph.add(Slice(axis, begin, size), {request.output_gradient()});
    begin += size;
  }
  return gradients;
}

std::vector<ValueId> Concat::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  const std::vector<Tensor> parts = tensors_of(graph, inputs);
  const int dim = static_cast<int>(axis);
  const int64_t size = infer(graph.types(inputs)).front().shape[axis];
  int64_t begin = parts[0].size(dim);
  Tensor whole = pad(parts[0], dim, 0, size - begin);
  for (const Tensor part : std::span(parts).subspan(1)) {
    const Tensor placed = pad(part, dim, begin, size - begin - part.size(dim));
    const bool of_bools = whole.dtype() == DType::boolean && part.dtype() == DType::boolean;
    whole = of_bools ? logical_or(whole, placed) : whole + placed;
    begin += part.size(dim);
  }
  return {whole.id()};
}

}  // namespace lockstep::ops
