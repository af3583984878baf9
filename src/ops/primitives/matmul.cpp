#include "lockstep/core/error.hpp"
#include "lockstep/ops/elementwise.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {
namespace {

Shape batch_axes(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }

Shape matrices_of(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

Matmul::Sizes Matmul::sizes(std::span<const TensorType> inputs) const {
  const auto a = inputs[0].shape.end() - 2;
  const auto b = inputs[1].shape.end() - 2;
  return {.batch = element_count(batch_axes(inputs[0].shape)),
          .m = a[transpose_a ? 1 : 0],
          .n = b[transpose_b ? 0 : 1],
          .k = a[transpose_a ? 0 : 1]};
}

std::vector<TensorType> Matmul::infer(std::span<const TensorType> inputs) const {
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  check_rank(a);
  expect(a.size() >= 2 && b.size() >= 2 && batch_axes(a) == batch_axes(b), "a product's factors have one batch");
  const Sizes size = sizes(inputs);
  if (inputs[0].dtype != DType::f32 || inputs[1].dtype != DType::f32 || b[b.size() - (transpose_b ? 1 : 2)] != size.k) {
    refuse("cannot multiply {}{} by {}{}", to_string(inputs[0]), transpose_a ? ", transposed," : "",
           to_string(inputs[1]), transpose_b ? ", transposed" : "");
  }
  return {{.shape = matrices_of(batch_axes(a), size.m, size.n)}};
}

InputGradients Matmul::gradient(Graph& graph, const GradientRequest& request) const {
  const ValueId a = request.inputs[0];
  const ValueId b = request.inputs[1];
  const ValueId dy = request.output_gradient();
  InputGradients gradients(2);
  // `b` is likelier to be a parameter, whose all-reduce should start early.
  if (request.wanted[1]) {
    gradients[1] =
        transpose_b ? graph.add(Matmul(true, transpose_a), {dy, a}) : graph.add(Matmul(!transpose_a, false), {a, dy});
  }
  if (request.wanted[0]) {
    gradients[0] =
        transpose_a ? graph.add(Matmul(transpose_b, true), {b, dy}) : graph.add(Matmul(false, !transpose_b), {dy, b});
  }
  return gradients;
}

double Matmul::flops(std::span<const TensorType> inputs) const {
  const Sizes size = sizes(inputs);
  return 2 * static_cast<double>(size.batch * size.m * size.n) * static_cast<double>(size.k);
}

Tensor matmul(Tensor a, Tensor b, Transposed transposed) {
  if (a.dim() == 0 || b.dim() == 0) refuse("cannot multiply {} by {}", to_string(a.type()), to_string(b.type()));
  if (b.dim() == 1) return squeeze(matmul(a, unsqueeze(b, 1), {.a = transposed.a}), -1);
  if (a.dim() == 1) return squeeze(matmul(unsqueeze(a, 0), b, {.b = transposed.b}), -2);

  const Shape batch = broadcast_shapes(batch_axes(a.shape()), batch_axes(b.shape()));
  const Matmul op(transposed.a, transposed.b);
  const Matmul::Sizes size = op.sizes(std::vector{a.type(), b.type()});
  if (element_count(batch_axes(b.shape())) == 1 && !transposed.a) {
    // One tall product needs no copies of `b`, and no sum of its gradients.
    a = reshape(a, {size.batch * size.m, size.k});
    b = reshape(b, {b.size(-2), b.size(-1)});
  } else {
    a = expand(a, matrices_of(batch, a.size(-2), a.size(-1)));
    b = expand(b, matrices_of(batch, b.size(-2), b.size(-1)));
  }
  const Shape result = matrices_of(batch, size.m, size.n);
  if (size.k == 0 && b.size(transposed.b ? -1 : -2) == 0) return full(a.graph(), result, 0);
  return reshape(call(op, {a, b}), result);
}

}  // namespace lockstep::ops
