#include "lockstep/ops/split.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::ops {

std::vector<TensorType> Split::infer(std::span<const TensorType> inputs) const {
  std::vector<TensorType> parts(sizes.size(), inputs[0]);
  int64_t left = inputs[0].shape.at(axis);
  for (size_t part = 0; part < sizes.size() && left >= 0; ++part) {
    parts[part].shape[axis] = sizes[part];
    left = sizes[part] < 0 ? -1 : left - sizes[part];
  }
  if (left != 0) refuse("cannot split dim {} of {} into {}", axis, to_string(inputs[0].shape), to_string(sizes));
  return parts;
}

InputGradients Split::gradient(Graph& graph, const GradientRequest& request) const {
  std::vector<Tensor> parts;
  parts.reserve(sizes.size());
  for (size_t part = 0; part < sizes.size(); ++part) {
    const std::optional<ValueId> gradient = request.output_gradients[part];
    parts.push_back(gradient ? Tensor(graph, *gradient) : full_like({graph, request.outputs[part]}, 0));
  }
  return {cat(parts, static_cast<int>(axis)).id()};
}

std::vector<ValueId> Split::decompose(Graph& graph, std::span<const ValueId> inputs) const {
  std::vector<ValueId> parts;
  parts.reserve(sizes.size());
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice({graph, inputs[0]}, static_cast<int>(axis), begin, begin + size).id());
    begin += size;
  }
  return parts;
}

std::vector<Tensor> split(Tensor x, int dim, const std::vector<int64_t>& sizes) {
  if (sizes == std::vector{x.size(dim)}) return {x};
  return call_all(std::make_shared<const Split>(x.axis(dim), sizes), {x});
}

}  // namespace lockstep::ops
