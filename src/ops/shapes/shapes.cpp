#include "lockstep/ops/shapes.hpp"

#include <algorithm>
#include <cstdlib>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::ops {
namespace {

struct WithGradientOf : NamedOp<WithGradientOf> {
  static constexpr std::string_view name = "with_gradient_of";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override {
    expect(inputs[0] == inputs[1], "a gradient goes to a tensor of its own type");
    return {inputs[0]};
  }
  InputGradients gradient(Graph& /*graph*/, const GradientRequest& request) const override {
    return {std::nullopt, request.output_gradient()};
  }
  std::vector<ValueId> decompose(Graph& /*graph*/, std::span<const ValueId> inputs) const override {
    return {inputs[0]};
  }
};

Tensor where_or_zero(Tensor condition, Tensor x) {
  Operand zero = 0;
  zero.dtype = x.dtype();
  return where(condition, x, zero);
}

/// Column minus row, for each element of the last two axes.
Tensor diagonal_numbers(Tensor x) { return positions_along(x, -1) - positions_along(x, -2); }

int64_t nearest_diagonal(Tensor x, int64_t diagonal) { return std::clamp(diagonal, -x.size(-2), x.size(-1)); }

int64_t repeated_size(int64_t size, int64_t repeats) {
  if (repeats < 0) refuse("cannot repeat {} times", repeats);
  return element_count({size, repeats});
}

}  // namespace

Tensor narrow(Tensor x, int dim, int64_t start, int64_t length) {
  const int64_t size = x.size(dim);
  if (start < -size || start > size || length < 0 || length > (start < 0 ? -start : size - start)) {
    refuse("takes {} elements from {} on, which dim {} of {} lacks", length, start, dim, to_string(x.shape()));
  }
  if (start < 0) start += size;
  return slice(x, dim, start, start + length);
}

Tensor select(Tensor x, int dim, int64_t index) { return squeeze(narrow(x, dim, index, 1), dim); }

Tensor movedim(Tensor x, const std::vector<int>& source, const std::vector<int>& destination) {
  if (source.size() != destination.size()) refuse("needs a destination for each dim that it moves");
  std::vector<int> order(x.dim(), -1);
  for (size_t i = 0; i < source.size(); ++i) order[x.axis(destination[i])] = static_cast<int>(x.axis(source[i]));
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (std::ranges::count(order, dim) == 0) *std::ranges::find(order, -1) = dim;
  }
  return permute(x, order);
}

Tensor stack(const std::vector<Tensor>& tensors, int dim) {
  std::vector<Tensor> parts;
  parts.reserve(tensors.size());
  for (const Tensor part : tensors) parts.push_back(unsqueeze(part, dim));
  return cat(parts, dim);
}

Tensor flip(Tensor x, int dim) {
  const int64_t size = x.size(dim);
  return size <= 1 ? x : index_select(x, dim, (size - 1) - arange(x.graph(), size));
}

Tensor roll(Tensor x, int64_t shift, int dim) {
  const int64_t size = x.size(dim);
  if (size == 0 || shift % size == 0) return x;
  const int64_t first = (size - (shift % size)) % size;
  return cat({slice(x, dim, first, size), slice(x, dim, 0, first)}, dim);
}

Tensor repeat(Tensor x, const std::vector<int64_t>& repeats) {
  if (std::ssize(repeats) < x.dim()) refuse("needs a count for each dim of {}", to_string(x.shape()));
  check_rank(repeats);
  while (x.dim() < std::ssize(repeats)) x = unsqueeze(x, 0);
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    const auto [outer, size, inner] = split_at(shape, axis);
    shape[axis] = repeated_size(size, repeats[axis]);
    x = reshape(expand(reshape(x, {outer, 1, size * inner}), {outer, repeats[axis], size * inner}), shape);
  }
  return x;
}

Tensor repeat_interleave(Tensor x, int64_t repeats, int dim) {
  if (repeats == 1) return x;
  Shape shape = x.shape();
  const auto [outer, size, inner] = split_at(shape, x.axis(dim));
  shape[x.axis(dim)] = repeated_size(size, repeats);
  return reshape(expand(reshape(x, {outer, size, 1, inner}), {outer, size, repeats, inner}), shape);
}

Tensor unfold(Tensor x, int dim, int64_t size, int64_t step) {
  if (size < 0 || size > x.size(dim) || step < 1) {
    refuse("cannot cut dim {} of {} into windows of {} with a step of {}", dim, to_string(x.shape()), size, step);
  }
  const int axis = static_cast<int>(x.axis(dim));
  const int64_t count = ((x.size(dim) - size) / step) + 1;
  if (step == size || count == 1) {
    Shape windows = x.shape();
    windows[axis] = size;
    windows.insert(windows.begin() + axis, count);
    return movedim(reshape(slice(x, axis, 0, count * size), windows), {axis + 1}, {-1});
  }
  const Tensor starts = unsqueeze(arange(x.graph(), count) * step, 1);
  return movedim(index_select(x, axis, starts + arange(x.graph(), size)), {axis + 1}, {-1});
}

Tensor slice_scatter(Tensor x, Tensor source, int dim, int64_t start, int64_t step) {
  const size_t axis = x.axis(dim);
  Shape shape = x.shape();
  shape[axis] = source.size(dim);
  if (shape != source.shape()) refuse("cannot put {} into {}", to_string(source.shape()), to_string(x.shape()));
  if (source.numel() == 0) return x;
  if (source.shape() == x.shape()) return source;
  Shape along(x.dim(), 1);
  along[axis] = source.size(dim);
  const Pad place(axis, start, x.size(dim), std::min(step, x.size(dim)));
  return where(call(place, {full(x.graph(), along, 1, DType::boolean)}), call(place, {source}), x);
}

Tensor tril(Tensor x, int64_t diagonal) {
  return where_or_zero(diagonal_numbers(x) <= nearest_diagonal(x, diagonal), x);
}

Tensor triu(Tensor x, int64_t diagonal) {
  return where_or_zero(diagonal_numbers(x) >= nearest_diagonal(x, diagonal), x);
}

Tensor diagonal(Tensor x, int64_t offset, int dim1, int dim2) {
  if (x.axis(dim1) == x.axis(dim2)) refuse("needs two different dims");
  x = movedim(x, {dim1, dim2}, {-2, -1});
  offset = nearest_diagonal(x, offset);
  const int64_t rows = x.size(-2);
  const int64_t columns = x.size(-1);
  const int64_t count = offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
  const int64_t first = offset >= 0 ? offset : -offset * columns;
  Shape flat = x.shape();
  flat.pop_back();
  flat.back() = rows * columns;
  return slice(reshape(x, flat), -1, first, first + (count * (columns + 1)), columns + 1);
}

Tensor diag_embed(Tensor x, int64_t offset, int dim1, int dim2) {
  // The offset is bounded before any arithmetic on it.
  if (offset < -INT32_MAX || offset > INT32_MAX) refuse("has an offset of {}, which is too large", offset);
  const int64_t side = x.size(-1) + std::abs(offset);
  Shape shape = x.shape();
  shape.back() = side;
  shape.push_back(side);
  if (x.numel() == 0) return movedim(full(x.graph(), shape, 0, x.dtype()), {-2, -1}, {dim1, dim2});
  const Pad place(x.axis(-1), offset >= 0 ? offset : -offset * side, element_count({side, side}), side + 1);
  return movedim(reshape(call(place, {x}), shape), {-2, -1}, {dim1, dim2});
}

Tensor positions_along(Tensor x, int dim) {
  Shape along(x.dim(), 1);
  along[x.axis(dim)] = x.size(dim);
  return reshape(arange(x.graph(), x.size(dim)), along);
}

Tensor one_hot(Tensor index, int64_t classes) { return unsqueeze(index, -1) == arange(index.graph(), classes); }

Tensor with_gradient_of(Tensor value, Tensor source) {
  return value.dtype() == DType::f32 ? call(WithGradientOf(), {value, source}) : value;
}

}  // namespace lockstep::ops
