#include "lockstep/ops/tensor.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "lockstep/core/error.hpp"
#include "lockstep/graph/autodiff.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep::ops {
namespace {

struct Detach : NamedOp<Detach> {
  static constexpr std::string_view name = "detach";
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override { return {inputs[0]}; }
  std::vector<ValueId> decompose(Graph& /*graph*/, std::span<const ValueId> inputs) const override {
    return {inputs[0]};
  }
  bool stops_gradient() const override { return true; }
};

}  // namespace

void check_rank(const Shape& shape) {
  if (shape.size() > max_rank) refuse("works on at most {} dims, but gets {}", max_rank, to_string(shape));
}

AxisSplit split_at(const Shape& shape, size_t axis, size_t count) {
  expect(axis + count <= shape.size(), "an op's axis is one of its input's");
  const auto first = shape.begin() + static_cast<ptrdiff_t>(axis);
  const auto last = first + static_cast<ptrdiff_t>(count);
  return {element_count({shape.begin(), first}), element_count({first, last}), element_count({last, shape.end()})};
}

size_t Tensor::axis(int dim) const {
  const int rank = this->dim();
  if (dim < -rank || dim >= rank) refuse("works along dim {}, which {} lacks", dim, to_string(shape()));
  return dim < 0 ? dim + rank : dim;
}

std::vector<Tensor> tensors_of(Graph& graph, std::span<const ValueId> ids) {
  std::vector<Tensor> tensors;
  tensors.reserve(ids.size());
  for (const ValueId id : ids) tensors.emplace_back(graph, id);
  return tensors;
}

std::vector<ValueId> ids_of(std::span<const Tensor> tensors) {
  std::vector<ValueId> ids(tensors.size());
  std::ranges::transform(tensors, ids.begin(), &Tensor::id);
  return ids;
}

std::vector<Tensor> call_all(std::shared_ptr<const Op> op, const std::vector<Tensor>& inputs) {
  expect(!inputs.empty(), "an op is called on a tensor");
  Graph& graph = inputs.front().graph();
  for (const Tensor& input : inputs) expect(&input.graph() == &graph, "an op's inputs are of one graph");
  return tensors_of(graph, graph.add_node(std::move(op), ids_of(inputs)));
}

std::vector<TensorType> Constant::infer(std::span<const TensorType> /*inputs*/) const {
  expect(bytes.size() == type.bytes(), "a constant has a value for each element");
  return {type};
}

Tensor constant(Graph& graph, const Shape& shape, std::span<const float> values) {
  return {graph, graph.add(Constant({shape, DType::f32}, std::as_bytes(values)), {})};
}

Tensor constant(Graph& graph, const Shape& shape, std::span<const int32_t> values) {
  return {graph, graph.add(Constant({shape, DType::i32}, std::as_bytes(values)), {})};
}

Tensor arange(Graph& graph, int64_t count) {
  if (count > std::numeric_limits<int32_t>::max()) refuse("counts to {}, which is beyond 32 bits", count);
  // A long one is computed, so that the graph stays small.
  if (constexpr int64_t row = 65536; count > row) {
    const Tensor starts = unsqueeze(arange(graph, divide_up(count, row)) * row, 1);
    return slice(reshape(starts + arange(graph, row), {-1}), 0, 0, count);
  }
  std::vector<int32_t> values(element_count({count}));
  std::iota(values.begin(), values.end(), 0);
  return constant(graph, {count}, values);
}

Tensor detach(Tensor x) { return call(Detach(), {x}); }

std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& grad_outputs) {
  expect(!outputs.empty(), "a backward pass starts from an output");
  Graph& graph = outputs.front().graph();
  const auto found = add_backward(graph, {.outputs = ids_of(outputs),
                                          .output_gradients = ids_of(grad_outputs),
                                          .with_respect_to = ids_of(inputs),
                                          .add = add});
  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (const std::optional<ValueId>& gradient : found) {
    gradients.push_back(gradient ? Tensor(graph, *gradient) : full_like(inputs[gradients.size()], 0));
  }
  return gradients;
}

}  // namespace lockstep::ops
