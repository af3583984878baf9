#include <algorithm>
#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {
namespace {

/// Which axes of a tensor are reduced, and what is left.
struct ReducedAxes {
  ReducedAxes(Tensor x, const std::vector<int>& dims, bool keepdim) : is_reduced(x.dim(), dims.empty()) {
    for (const int dim : dims) {
      if (is_reduced[x.axis(dim)]) refuse("reduces dim {} twice", dim);
      is_reduced[x.axis(dim)] = true;
    }
    for (int dim = 0; dim < x.dim(); ++dim) {
      if (is_reduced[dim]) count *= x.size(dim);
      if (!is_reduced[dim] || keepdim) result.push_back(is_reduced[dim] ? 1 : x.size(dim));
    }
  }

  /// One for each run of neighbouring axes that has several elements, the last run first.
  std::vector<Reduce> passes(ReduceOp op, const Shape& shape) const {
    std::vector<Reduce> list;
    for (size_t end = shape.size(); end > 0;) {
      size_t begin = end;
      while (begin > 0 && (is_reduced[begin - 1] || shape[begin - 1] == 1)) --begin;
      if (split_at(shape, begin, end - begin).size != 1) list.emplace_back(op, begin, end - begin);
      end = begin == end ? end - 1 : begin;
    }
    return list;
  }

  /// One for each run of reduced axes, whatever their sizes, the last run first.
  std::vector<Reduce> sums() const {
    std::vector<Reduce> list;
    for (size_t axis = is_reduced.size(); axis-- > 0;) {
      if (!is_reduced[axis]) continue;
      if (list.empty() || list.back().axis != axis + 1) list.emplace_back(ReduceOp::sum, axis + 1, 0);
      --list.back().axis;
      ++list.back().count;
    }
    return list;
  }

  std::vector<bool> is_reduced;
  int64_t count = 1;
  Shape result;
};

void check_floats(const TensorType& x) {
  check_rank(x.shape);
  if (x.dtype != DType::f32) refuse("needs floats, but gets {}", to_string(x));
}

void check_numbers(const TensorType& x) {
  if (x.dtype != DType::i32) check_floats(x);
  check_rank(x.shape);
}

}  // namespace

std::vector<TensorType> Reduce::infer(std::span<const TensorType> inputs) const {
  check_numbers(inputs[0]);
  expect(split_at(inputs[0].shape, axis, count).size > 0, "there is something to reduce");
  Shape shape = inputs[0].shape;
  std::fill_n(shape.begin() + static_cast<ptrdiff_t>(axis), count, 1);
  return {{shape, inputs[0].dtype}};
}

InputGradients Reduce::gradient(Graph& graph, const GradientRequest& request) const {
  const Tensor x(graph, request.inputs[0]);
  const Tensor dy(graph, request.output_gradient());
  if (op == ReduceOp::sum) return {expand(dy, x.shape()).id()};
  // Ties share it evenly, as with `torch.amax`.
  const Tensor is_max = cast(x == Tensor(graph, request.outputs[0]), DType::f32);
  return {(dy / call(Reduce(ReduceOp::sum, axis, count), {is_max}) * is_max).id()};
}

int64_t reduced_count(Tensor x, const std::vector<int>& dims) { return ReducedAxes(x, dims, false).count; }

Tensor reduce_as_rows(Tensor x, const std::vector<int>& dims, bool keepdim,
                      const std::function<Tensor(Tensor)>& reduce) {
  const ReducedAxes axes(x, dims, keepdim);
  std::vector<int> order;
  for (const bool reduced : {false, true}) {
    for (int dim = 0; dim < x.dim(); ++dim) {
      if (axes.is_reduced[dim] == reduced) order.push_back(dim);
    }
  }
  return reshape(reduce(reshape(permute(x, order), {element_count(axes.result), axes.count})), axes.result);
}

Tensor sum(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return exact_sum(cast(x, DType::f32), dims, keepdim);
}

Tensor exact_sum(Tensor x, const std::vector<int>& dims, bool keepdim) {
  const ReducedAxes axes(x, dims, keepdim);
  x = as_number(x);
  if (axes.count == 0) return full(x.graph(), axes.result, 0, x.dtype());
  // A batch of 1 gets the same nodes as any other, so that a loss's sums over the batch can be found again.
  for (const Reduce& pass : axes.sums()) x = call(pass, {x});
  return reshape(x, axes.result);
}

Tensor mean(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return sum(x, dims, keepdim) / static_cast<double>(reduced_count(x, dims));
}

Tensor amax(Tensor x, const std::vector<int>& dims, bool keepdim) {
  return exact_amax(cast(x, DType::f32), dims, keepdim);
}

Tensor exact_amax(Tensor x, const std::vector<int>& dims, bool keepdim) {
  const ReducedAxes axes(x, dims, keepdim);
  if (axes.count == 0) refuse("takes a maximum over no elements of {}", to_string(x.shape()));
  x = as_number(x);
  const std::vector<Reduce> passes = axes.passes(ReduceOp::max, x.shape());
  if (passes.size() <= 1) return reshape(passes.empty() ? x : call(passes.front(), {x}), axes.result);

  // Several passes would share a gradient unevenly among ties.
  return reduce_as_rows(x, dims, keepdim, [](Tensor rows) { return exact_amax(rows, {1}); });
}

Tensor amin(Tensor x, const std::vector<int>& dims, bool keepdim) { return -amax(-x, dims, keepdim); }

Tensor argmax(Tensor x, int dim, bool keepdim) {
  // Positions pass through floats.
  constexpr int64_t most = int64_t{1} << std::numeric_limits<float>::digits;
  if (x.size(dim) > most) refuse("finds a maximum among at most {} elements, but gets {}", most, to_string(x.shape()));
  Shape along(x.dim(), 1);
  along[x.axis(dim)] = x.size(dim);
  const Tensor positions = reshape(arange(x.graph(), x.size(dim)), along);
  const Tensor equals_max = x == exact_amax(x, {dim}, true);
  const Tensor is_max = logical_or(equals_max, isnan(x));
  return cast(amin(where(is_max, positions, most), {dim}, keepdim), DType::i32);
}

Tensor sum_to_size(Tensor x, const Shape& shape) {
  if (broadcast_shapes(shape, x.shape()) != x.shape()) {
    refuse("cannot sum {} to {}", to_string(x.shape()), to_string(shape));
  }
  const int added = x.dim() - static_cast<int>(shape.size());
  std::vector<int> dims;
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (dim < added || shape[dim - added] != x.size(dim)) dims.push_back(dim);
  }
  if (dims.empty()) return x;
  const ReducedAxes axes(x, dims, true);
  if (axes.count == 0) return full(x.graph(), shape, 0);
  x = cast(x, DType::f32);
  for (const Reduce& pass : axes.passes(ReduceOp::sum, x.shape())) x = call(pass, {x});
  return reshape(x, shape);
}

std::vector<TensorType> Cumsum::infer(std::span<const TensorType> inputs) const {
  check_numbers(inputs[0]);
  expect(axis < inputs[0].shape.size(), "an op's axis is one of its input's");
  return {inputs[0]};
}

InputGradients Cumsum::gradient(Graph& graph, const GradientRequest& request) const {
  return {graph.add(Cumsum(axis, !reverse), {request.output_gradient()})};
}

std::vector<TensorType> Argsort::infer(std::span<const TensorType> inputs) const {
  check_numbers(inputs[0]);
  Shape shape = inputs[0].shape;
  if (count < 0 || count > shape.at(axis) || shape[axis] > std::numeric_limits<int32_t>::max()) {
    refuse("cannot pick {} elements along dim {} of {}", count, axis, to_string(shape));
  }
  shape[axis] = count;
  return {{shape, DType::i32}};
}

std::vector<TensorType> Softmax::infer(std::span<const TensorType> inputs) const {
  check_floats(inputs[0]);
  expect(axis < inputs[0].shape.size(), "an op's axis is one of its input's");
  return {inputs[0]};
}

InputGradients Softmax::gradient(Graph& graph, const GradientRequest& request) const {
  const Tensor y(graph, request.outputs[0]);
  const Tensor dy(graph, request.output_gradient());
  const Tensor total = sum(log ? dy : dy * y, {static_cast<int>(axis)}, true);
  return {(log ? dy - (exp(y) * total) : y * (dy - total)).id()};
}

Tensor softmax(Tensor x, int dim) { return call(Softmax(x.axis(dim)), {x}); }
Tensor log_softmax(Tensor x, int dim) { return call(Softmax(x.axis(dim), true), {x}); }

}  // namespace lockstep::ops
