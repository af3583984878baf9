// `Tensor`'s elementwise functions.

#include <algorithm>
#include <cmath>
#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "ops/primitives/scalar.hpp"

namespace lockstep::ops {
namespace {

DType promoted(DType a, DType b) {
  if (a == DType::f32 || b == DType::f32) return DType::f32;
  return a == DType::boolean && b == DType::boolean ? DType::boolean : DType::i32;
}

Instruction immediate_of(double number, DType dtype) {
  if (dtype == DType::f32) return {.immediate = static_cast<float>(number)};
  if (dtype == DType::boolean) return {.dtype = dtype, .immediate = number != 0 ? 1.0 : 0.0};
  const bool fits = number >= std::numeric_limits<int32_t>::min() && number <= std::numeric_limits<int32_t>::max();
  if (dtype != DType::i32 || !fits) refuse("cannot compute with {} as {}", number, name_of(dtype));
  return {.dtype = dtype, .immediate = std::trunc(number)};
}

// The operands have the dtypes that `op` takes.
Tensor add_function(ScalarOp op, DType result, const std::vector<Operand>& operands) {
  ScalarProgram program{.outputs = {static_cast<uint8_t>(operands.size())}};
  std::vector<Tensor> inputs;
  Shape shape;
  for (const Operand& operand : operands) {
    if (operand.tensor) {
      program.instructions.push_back({ScalarOp::input, operand.dtype, {static_cast<uint8_t>(inputs.size())}});
      inputs.push_back(*operand.tensor);
      shape = broadcast_shapes(shape, operand.tensor->shape());
    } else {
      program.instructions.push_back(immediate_of(operand.number, operand.dtype));
    }
  }
  Instruction& function = program.instructions.emplace_back(Instruction{.op = op, .dtype = result});
  for (size_t i = 0; i < operands.size(); ++i) function.operands.at(i) = static_cast<uint8_t>(i);
  return call(Elementwise(std::move(program), std::move(shape)), inputs);
}

Operand operand_as(Operand operand, DType dtype) {
  if (operand.tensor) return cast(*operand.tensor, dtype);
  operand.dtype = dtype;
  return operand;
}

Tensor as_bool(Tensor x) { return cast(x, DType::boolean); }

}  // namespace

Tensor apply_scalar(ScalarOp op, const std::vector<Operand>& operands, DType at_least) {
  DType dtype = at_least;
  for (const Operand& operand : operands) dtype = promoted(dtype, operand.dtype);
  std::vector<Operand> alike;
  alike.reserve(operands.size());
  for (const Operand& operand : operands) alike.push_back(operand_as(operand, dtype));
  return add_function(op, op >= ScalarOp::equal ? DType::boolean : dtype, alike);
}

Tensor full(Graph& graph, const Shape& shape, double value, DType dtype) {
  return {graph, graph.add(Elementwise({.instructions = {immediate_of(value, dtype)}, .outputs = {0}}, shape), {})};
}

Tensor full_like(Tensor x, double value) { return full(x.graph(), x.shape(), value, x.dtype()); }

Tensor expand(Tensor x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return call(Elementwise({.instructions = {{ScalarOp::input, x.dtype()}}, .outputs = {0}}, shape), {x});
}

Tensor cast(Tensor x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (size_of(x.dtype()) > sizeof(float) || size_of(dtype) > sizeof(float) || dtype == DType::u8) {
    refuse("cannot cast {} to {}: only f32, i32 and bool are computed with", to_string(x.type()), name_of(dtype));
  }
  return add_function(ScalarOp::cast, dtype, {x});
}

Tensor operator+(Operand a, Operand b) {
  // As a `Pointwise`, a residual sum can become the epilogue of the kernel before it.
  if (a.tensor && b.tensor && a.dtype == DType::f32 && a.tensor->type() == b.tensor->type()) {
    return call(Pointwise(PointwiseFunction::add), {*a.tensor, *b.tensor});
  }
  return apply_scalar(ScalarOp::add, {a, b}, DType::i32);
}

Tensor operator-(Tensor x) { return x.dtype() == DType::f32 ? apply_scalar(ScalarOp::neg, {x}) : 0 - x; }
Tensor operator-(Operand a, Operand b) { return apply_scalar(ScalarOp::sub, {a, b}, DType::i32); }
Tensor operator*(Operand a, Operand b) { return apply_scalar(ScalarOp::mul, {a, b}, DType::i32); }
Tensor operator/(Operand a, Operand b) { return apply_scalar(ScalarOp::div, {a, b}); }

Tensor floor_divide(Operand a, Operand b) { return floor(apply_scalar(ScalarOp::div, {a, b}, DType::i32)); }

Tensor pow(Operand base, Operand exponent) {
  if (base.tensor && !exponent.tensor) {
    const Tensor x = cast(*base.tensor, DType::f32);
    if (exponent.number == 2) return x * x;
    if (exponent.number == 3) return x * x * x;
    if (exponent.number == 0.5) return sqrt(x);
    if (exponent.number == -0.5) return rsqrt(x);
  }
  return apply_scalar(ScalarOp::pow, {base, exponent});
}

Tensor minimum(Operand a, Operand b) { return apply_scalar(ScalarOp::minimum, {a, b}, DType::boolean); }
Tensor maximum(Operand a, Operand b) { return apply_scalar(ScalarOp::maximum, {a, b}, DType::boolean); }

// Not by `maximum` and `minimum`, which would halve the gradient on a bound.
Tensor clamp(Tensor x, std::optional<double> min, std::optional<double> max) {
  // Whole bounds leave integers as they are.
  const auto bound = [](double number) {
    return operand_as(number, std::trunc(number) == number ? DType::i32 : DType::f32);
  };
  if (min) x = where(x < bound(*min), bound(*min), x);
  if (max) x = where(x > bound(*max), bound(*max), x);
  return x;
}

Tensor abs(Tensor x) { return x.dtype() == DType::f32 ? apply_scalar(ScalarOp::abs, {x}) : maximum(x, -x); }
Tensor sign(Tensor x) { return x.dtype() == DType::f32 ? apply_scalar(ScalarOp::sign, {x}) : clamp(x, -1, 1); }
Tensor floor(Tensor x) { return x.dtype() == DType::f32 ? apply_scalar(ScalarOp::floor, {x}) : x; }
Tensor exp(Tensor x) { return apply_scalar(ScalarOp::exp, {x}); }
Tensor expm1(Tensor x) { return apply_scalar(ScalarOp::expm1, {x}); }
Tensor log(Tensor x) { return apply_scalar(ScalarOp::log, {x}); }
Tensor log1p(Tensor x) { return apply_scalar(ScalarOp::log1p, {x}); }
Tensor sqrt(Tensor x) { return apply_scalar(ScalarOp::sqrt, {x}); }
Tensor rsqrt(Tensor x) { return apply_scalar(ScalarOp::rsqrt, {x}); }
Tensor tanh(Tensor x) { return apply_scalar(ScalarOp::tanh, {x}); }
Tensor sigmoid(Tensor x) { return apply_scalar(ScalarOp::sigmoid, {x}); }
Tensor erf(Tensor x) { return apply_scalar(ScalarOp::erf, {x}); }
Tensor sin(Tensor x) { return apply_scalar(ScalarOp::sin, {x}); }
Tensor cos(Tensor x) { return apply_scalar(ScalarOp::cos, {x}); }
Tensor round_to_bf16(Tensor x) { return apply_scalar(ScalarOp::round_to_bf16, {x}); }

Tensor relu(Tensor x) {
  return x.dtype() == DType::f32 ? call(Pointwise(PointwiseFunction::relu), {x}) : maximum(x, 0);
}

Tensor operator==(Operand a, Operand b) { return apply_scalar(ScalarOp::equal, {a, b}, DType::boolean); }
Tensor operator!=(Operand a, Operand b) { return apply_scalar(ScalarOp::not_equal, {a, b}, DType::boolean); }
Tensor operator<(Operand a, Operand b) { return apply_scalar(ScalarOp::less, {a, b}, DType::boolean); }
Tensor operator<=(Operand a, Operand b) { return apply_scalar(ScalarOp::less_equal, {a, b}, DType::boolean); }
Tensor operator>(Operand a, Operand b) { return b < a; }
Tensor operator>=(Operand a, Operand b) { return b <= a; }
Tensor isnan(Tensor x) { return apply_scalar(ScalarOp::not_equal, {x, x}, DType::boolean); }

Tensor logical_and(Tensor a, Tensor b) { return minimum(as_bool(a), as_bool(b)); }
Tensor logical_or(Tensor a, Tensor b) { return maximum(as_bool(a), as_bool(b)); }
Tensor logical_not(Tensor x) { return as_bool(x) == operand_as(0, DType::boolean); }

Tensor where(Tensor condition, Operand if_true, Operand if_false) {
  if (condition.dtype() != DType::boolean)
    refuse("needs a condition of bools, but gets {}", to_string(condition.type()));
  const DType dtype = promoted(if_true.dtype, if_false.dtype);
  return add_function(ScalarOp::where, dtype, {condition, operand_as(if_true, dtype), operand_as(if_false, dtype)});
}

}  // namespace lockstep::ops
