#pragma once

// PyTorch's functions, with its broadcasting, type promotion and gradients. Each call adds ops to a graph and computes
// nothing. A `dim` may be negative. Shapes that do not fit are refused, with a message that goes on from a layer's
// name.
//
//   Tensor rms_norm(Tensor x, Tensor weight) { return x * rsqrt(mean(x * x, {-1}, true) + 1e-6) * weight; }

#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "lockstep/graph/graph.hpp"

namespace lockstep::ops {

/// A value of a graph, which must outlive it and stay where it is.
class Tensor {
 public:
  Tensor(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  ValueId id() const { return id_; }
  TensorType type() const { return graph_->values().at(id_).type; }
  Shape shape() const { return graph_->shape(id_); }
  DType dtype() const { return graph_->values().at(id_).type.dtype; }
  int64_t numel() const { return type().elements(); }
  int dim() const { return static_cast<int>(shape().size()); }
  int64_t size(int dim) const { return shape()[axis(dim)]; }
  /// `dim` as an index into the shape.
  size_t axis(int dim) const;

 private:
  Graph* graph_;
  ValueId id_;
};

std::vector<Tensor> tensors_of(Graph& graph, std::span<const ValueId> ids);
std::vector<ValueId> ids_of(std::span<const Tensor> tensors);

/// Adds any op to its inputs' graph, and returns its outputs.
std::vector<Tensor> call_all(std::shared_ptr<const Op> op, const std::vector<Tensor>& inputs);

/// Returns the first output.
template <typename ConcreteOp>
Tensor call(ConcreteOp op, const std::vector<Tensor>& inputs) {
  return call_all(std::make_shared<const ConcreteOp>(std::move(op)), inputs).front();
}

/// A tensor or a number. Of a function's operands, at least one must be a tensor.
struct Operand {
  Operand(Tensor value) : tensor(value), dtype(value.dtype()) {}  // NOLINT(*-explicit-*)
  template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Operand(Number value)  // NOLINT(*-explicit-*)
      : number(static_cast<double>(value)), dtype(std::is_floating_point_v<Number> ? DType::f32 : DType::i32) {}

  std::optional<Tensor> tensor;
  double number = 0;
  DType dtype;
};

// Making tensors.
Tensor full(Graph& graph, const Shape& shape, double value, DType dtype = DType::f32);
Tensor full_like(Tensor x, double value);
Tensor constant(Graph& graph, const Shape& shape, std::span<const float> values);
Tensor constant(Graph& graph, const Shape& shape, std::span<const int32_t> values);
Tensor arange(Graph& graph, int64_t count);  ///< i32.

// Elementwise, among f32, i32 and bool. Bytes count as i32.
Tensor cast(Tensor x, DType dtype);
Tensor operator-(Tensor x);
Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);  ///< Gives floats.
Tensor floor_divide(Operand a, Operand b);
Tensor pow(Operand base, Operand exponent);  ///< Gives floats.
Tensor minimum(Operand a, Operand b);
Tensor maximum(Operand a, Operand b);
Tensor clamp(Tensor x, std::optional<double> min, std::optional<double> max = std::nullopt);
Tensor abs(Tensor x);
Tensor sign(Tensor x);
Tensor floor(Tensor x);
Tensor exp(Tensor x);
Tensor expm1(Tensor x);
Tensor log(Tensor x);
Tensor log1p(Tensor x);
Tensor sqrt(Tensor x);
Tensor rsqrt(Tensor x);
Tensor tanh(Tensor x);
Tensor sigmoid(Tensor x);
Tensor erf(Tensor x);
Tensor sin(Tensor x);
Tensor cos(Tensor x);
Tensor relu(Tensor x);
Tensor round_to_bf16(Tensor x);  ///< `x.bfloat16().float()`

Tensor operator==(Operand a, Operand b);
Tensor operator!=(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);
Tensor isnan(Tensor x);
Tensor logical_and(Tensor a, Tensor b);
Tensor logical_or(Tensor a, Tensor b);
Tensor logical_not(Tensor x);
Tensor where(Tensor condition, Operand if_true, Operand if_false);

// Reductions give floats, also of integers and bools. No `dims` means all.
Tensor sum(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor mean(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor amax(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor amin(Tensor x, const std::vector<int>& dims = {}, bool keepdim = false);
Tensor argmax(Tensor x, int dim, bool keepdim = false);  ///< i32: the first maximum, or the first NaN.
Tensor sum_to_size(Tensor x, const Shape& shape);        ///< The gradient of `expand`.
Tensor softmax(Tensor x, int dim);
Tensor log_softmax(Tensor x, int dim);

/// Swaps a factor's last two axes at no cost, where `transpose` would copy.
struct Transposed {
  bool a = false;
  bool b = false;
};
Tensor matmul(Tensor a, Tensor b, Transposed transposed = {});

// Shapes. Only those down to `detach` are free: the rest copy, unless `compile` can fuse an `expand`.
Tensor reshape(Tensor x, Shape shape);  ///< One size may be -1.
Tensor unsqueeze(Tensor x, int dim);
Tensor squeeze(Tensor x, int dim);
Tensor detach(Tensor x);
Tensor expand(Tensor x, const Shape& shape);
Tensor permute(Tensor x, const std::vector<int>& dims);
Tensor transpose(Tensor x, int dim0, int dim1);
Tensor slice(Tensor x, int dim, int64_t start, int64_t end, int64_t step = 1);  ///< As Python's `start:end:step`.
Tensor pad(Tensor x, int dim, int64_t before, int64_t after);                   ///< With zeros.
Tensor cat(const std::vector<Tensor>& tensors, int dim);

// An index is i32. One out of range, as any negative one is, gathers a NaN and scatters nothing.
Tensor gather(Tensor x, int dim, Tensor index);
Tensor index_select(Tensor x, int dim, Tensor index);  ///< The index has any shape, which replaces `dim`.
Tensor scatter_add(Tensor x, int dim, Tensor index, Tensor source);

/// As `torch.autograd.grad`: appends the backward pass, and returns the gradient of each input. That is zeros if no
/// output depends on it.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& grad_outputs);

}  // namespace lockstep::ops
