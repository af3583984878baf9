#include <algorithm>
#include <numeric>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/concat.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/reshape.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {
namespace {

TensorType resized(TensorType type, size_t axis, int64_t size) {
  check_rank(type.shape);
  type.shape.at(axis) = size;
  return type;
}

void expect_within(int64_t begin, int64_t count, int64_t step, int64_t size) {
  expect(begin >= 0 && count >= 0 && step >= 1 && (count == 0 || begin + ((count - 1) * step) < size),
         "a slice lies within the whole");
}

}  // namespace

Tensor reshape(Tensor x, Shape shape) {
  const Shape asked = shape;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = x.numel() / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != x.numel()) refuse("cannot reshape {} to {}", to_string(x.shape()), to_string(asked));
  return shape == x.shape() ? x : call(Reshape(std::move(shape)), {x});
}

Tensor unsqueeze(Tensor x, int dim) {
  Shape shape = x.shape();
  if (dim < -x.dim() - 1 || dim > x.dim()) refuse("cannot give {} a dim {}", to_string(shape), dim);
  shape.insert(shape.begin() + (dim < 0 ? dim + x.dim() + 1 : dim), 1);
  return reshape(x, shape);
}

Tensor squeeze(Tensor x, int dim) {
  Shape shape = x.shape();
  if (x.size(dim) == 1) shape.erase(shape.begin() + static_cast<ptrdiff_t>(x.axis(dim)));
  return reshape(x, shape);
}

std::vector<TensorType> Permute::infer(std::span<const TensorType> inputs) const {
  check_rank(inputs[0].shape);
  std::vector<size_t> all(inputs[0].shape.size());
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(axes, all)) refuse("must name each dim of {} once", to_string(inputs[0].shape));
  TensorType result{.dtype = inputs[0].dtype};
  for (const size_t axis : axes) result.shape.push_back(inputs[0].shape[axis]);
  return {result};
}

InputGradients Permute::gradient(Graph& graph, const GradientRequest& request) const {
  std::vector<size_t> inverse(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) inverse[axes[axis]] = axis;
  return {graph.add(Permute(inverse), {request.output_gradient()})};
}

Tensor permute(Tensor x, const std::vector<int>& dims) {
  std::vector<size_t> axes;
  std::vector<size_t> long_axes;
  for (const int dim : dims) {
    axes.push_back(x.axis(dim));
    if (x.size(dim) > 1) long_axes.push_back(axes.back());
  }
  const Permute op(axes);
  // Axes of size 1 move without a copy.
  return std::ranges::is_sorted(long_axes) ? reshape(x, op.infer(std::vector{x.type()})[0].shape) : call(op, {x});
}

Tensor transpose(Tensor x, int dim0, int dim1) {
  std::vector<int> dims(x.dim());
  std::iota(dims.begin(), dims.end(), 0);
  std::swap(dims[x.axis(dim0)], dims[x.axis(dim1)]);
  return permute(x, dims);
}

std::vector<TensorType> Slice::infer(std::span<const TensorType> inputs) const {
  expect_within(begin, size, step, inputs[0].shape.at(axis));
  return {resized(inputs[0], axis, size)};
}

InputGradients Slice::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(Pad(axis, begin, graph.shape(request.inputs[0])[axis], step), {request.output_gradient()})};
}

Tensor slice(Tensor x, int dim, int64_t start, int64_t end, int64_t step) {
  if (step < 1) refuse("slices with a step of {}, which must be at least 1", step);
  const int64_t size = x.size(dim);
  const auto position = [&](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size); };
  const int64_t span = position(end) - position(start);
  const int64_t count = span > 0 ? ((span - 1) / step) + 1 : 0;
  return count == size ? x : call(Slice(x.axis(dim), position(start), count, std::min(step, size)), {x});
}

std::vector<TensorType> Pad::infer(std::span<const TensorType> inputs) const {
  expect_within(begin, inputs[0].shape.at(axis), step, size);
  return {resized(inputs[0], axis, size)};
}

InputGradients Pad::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(Slice(axis, begin, graph.shape(request.inputs[0])[axis], step), {request.output_gradient()})};
}

Tensor pad(Tensor x, int dim, int64_t before, int64_t after) {
  if (before < 0 || after < 0) refuse("pads by {} and {}, which must not be negative", before, after);
  const int64_t size = before + x.size(dim) + after;
  if (size == x.size(dim)) return x;
  if (x.size(dim) == 0) return full(x.graph(), resized(x.type(), x.axis(dim), size).shape, 0, x.dtype());
  return call(Pad(x.axis(dim), before, size), {x});
}

Tensor cat(const std::vector<Tensor>& tensors, int dim) {
  if (tensors.empty()) refuse("has no tensors to join");
  const Tensor first = tensors.front();
  const Concat op(first.axis(dim));
  std::vector<Tensor> parts;
  std::ranges::copy_if(tensors, std::back_inserter(parts), [&](Tensor part) { return part.size(dim) > 0; });
  if (parts.size() <= 1) return parts.empty() ? first : parts.front();
  if (std::ranges::all_of(parts, [](Tensor part) { return part.dtype() == DType::f32; })) return call(op, parts);
  // `Concat`'s kernels are for floats.
  return {first.graph(), op.decompose(first.graph(), ids_of(parts)).front()};
}

}  // namespace lockstep::ops
