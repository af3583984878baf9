
#include "lockstep/core/error.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {
namespace {

void check_index(const TensorType& x, const TensorType& index, size_t axis) {
  check_rank(x.shape);
  if (index.dtype != DType::i32) refuse("needs an index of i32, but gets {}", to_string(index));
  expect(index.shape.size() == x.shape.size(), "an index has its tensor's rank");
  const AxisSplit whole = split_at(x.shape, axis);
  const AxisSplit picks = split_at(index.shape, axis);
  expect((picks.outer == whole.outer || picks.outer == 1) && (picks.inner == whole.inner || picks.inner == 1),
         "an index fits its tensor");
}

// PyTorch lets an index be smaller than its tensor, of which it then sees the start.
Tensor cut_to_index(Tensor x, Tensor index, std::optional<size_t> whole_axis) {
  const Shape shape = x.shape();
  bool fits = index.dim() == x.dim();
  for (int dim = 0; fits && dim < x.dim(); ++dim) {
    if (x.axis(dim) == whole_axis) continue;
    fits = index.size(dim) <= x.size(dim);
    x = slice(x, dim, 0, index.size(dim));
  }
  if (!fits) refuse("has an index {} that does not fit {}", to_string(index.shape()), to_string(shape));
  return x;
}

Tensor gather_along(Tensor x, size_t axis, Tensor index) {
  if (x.shape()[axis] == 0 && index.numel() > 0) refuse("picks from an empty dim of {}", to_string(x.shape()));
  return call(Gather(axis), {x, index});
}

}  // namespace

std::vector<TensorType> Gather::infer(std::span<const TensorType> inputs) const {
  check_index(inputs[0], inputs[1], axis);
  TensorType result = inputs[0];
  result.shape[axis] = inputs[1].shape[axis];
  return {result};
}

InputGradients Gather::gradient(Graph& graph, const GradientRequest& request) const {
  const ScatterAdd scatter(axis, graph.shape(request.inputs[0])[axis]);
  return {graph.add(scatter, {request.output_gradient(), request.inputs[1]}), std::nullopt};
}

std::vector<TensorType> ScatterAdd::infer(std::span<const TensorType> inputs) const {
  check_index(inputs[0], inputs[1], axis);
  if (inputs[0].dtype != DType::f32) refuse("needs floats to add, but gets {}", to_string(inputs[0]));
  expect(inputs[0].shape[axis] == inputs[1].shape[axis], "each term has an index");
  TensorType result = inputs[0];
  result.shape[axis] = size;
  return {result};
}

InputGradients ScatterAdd::gradient(Graph& graph, const GradientRequest& request) const {
  const Tensor index(graph, request.inputs[1]);
  const Tensor gathered = call(Gather(axis), {Tensor(graph, request.output_gradient()), index});
  const Tensor from_start = index >= 0;
  return {where(logical_and(from_start, index < size), gathered, 0).id(), std::nullopt};
}

Tensor gather(Tensor x, int dim, Tensor index) {
  return gather_along(cut_to_index(x, index, x.axis(dim)), x.axis(dim), index);
}

Tensor index_select(Tensor x, int dim, Tensor index) {
  const size_t axis = x.axis(dim);
  Shape along(x.dim(), 1);
  along[axis] = index.numel();
  Shape result = x.shape();
  const Shape picks = index.shape();
  result.insert(result.erase(result.begin() + static_cast<ptrdiff_t>(axis)), picks.begin(), picks.end());
  return reshape(gather_along(x, axis, reshape(index, along)), result);
}

Tensor scatter_add(Tensor x, int dim, Tensor index, Tensor source) {
  if (index.numel() == 0) return x;
  Tensor sums = call(ScatterAdd(x.axis(dim), x.size(dim)), {cut_to_index(source, index, std::nullopt), index});
  if (sums.dim() != x.dim())
    refuse("has an index {} that does not fit {}", to_string(index.shape()), to_string(x.shape()));
  for (int other = 0; other < x.dim(); ++other) sums = pad(sums, other, 0, x.size(other) - sums.size(other));
  return x + sums;
}

}  // namespace lockstep::ops
