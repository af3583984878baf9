// Rounding, division and bits: the functions that keep integers exact.

#include <limits>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/functions.hpp"
#include "ops/primitives/scalar.hpp"

namespace lockstep::ops {
namespace {

bool has_floats(const Operand& a, const Operand& b) { return a.dtype == DType::f32 || b.dtype == DType::f32; }
bool are_bools(const Operand& a, const Operand& b) { return a.dtype == DType::boolean && b.dtype == DType::boolean; }

// Whether a division that is cut towards 0, and leaves `rest`, was rounded up.
Tensor was_rounded_up(Tensor rest, Tensor divisor) { return logical_and(rest != 0, (rest < 0) != (divisor < 0)); }

Tensor integer_pow(Tensor base, Tensor exponent, int bits) {
  Tensor result = where(bitwise_and(exponent, 1) == 0, 1, base);
  for (int bit = 1; bit < bits; ++bit) {
    base = base * base;
    result = where(bitwise_and(exponent, int64_t{1} << bit) == 0, result, result * base);
  }
  return result;
}

}  // namespace

std::pair<Tensor, Tensor> as_tensors(const Operand& a, const Operand& b) {
  if (!a.tensor && !b.tensor) refuse("needs a tensor, but gets two numbers");
  Graph& graph = (a.tensor ? a : b).tensor->graph();
  const auto tensor_of = [&](const Operand& x) {
    return x.tensor ? *x.tensor : full(graph, {}, x.number, has_floats(a, b) ? DType::f32 : x.dtype);
  };
  return {tensor_of(a), tensor_of(b)};
}

Tensor as_number(Tensor x) { return x.dtype() == DType::f32 ? x : cast(x, DType::i32); }

Tensor ceil(Tensor x) { return x.dtype() == DType::f32 ? -floor(-x) : x; }

Tensor trunc(Tensor x) { return x.dtype() == DType::f32 ? where(x < 0, ceil(x), floor(x)) : x; }

Tensor round(Tensor x) {
  if (x.dtype() != DType::f32) return x;
  const Tensor below = floor(x);
  const Tensor middle = below + 0.5;
  const Tensor is_odd = floor(below * 0.5) * 2 != below;
  // From 2²³ on, `middle` is rounded, but all floats are whole.
  const Tensor goes_up = logical_and(x != below, where(x == middle, is_odd, x > middle));
  return where(goes_up, below + 1, below);
}

Tensor fmod(Operand a, Operand b) {
  return has_floats(a, b) ? apply_scalar(ScalarOp::fmod, {a, b}) : a - (trunc_divide(a, b) * b);
}

Tensor remainder(Operand a, Operand b) {
  if (!has_floats(a, b)) return a - (floor_divide(a, b) * b);
  const Tensor rest = fmod(a, b);
  return where(was_rounded_up(rest, as_tensors(a, b).second), rest + b, rest);
}

Tensor trunc_divide(Operand a, Operand b) {
  if (has_floats(a, b)) return trunc(a / b);
  const auto [dividend, divisor] = as_tensors(a, b);
  return floor_divide(a, b) + logical_and(remainder(a, b) != 0, (dividend < 0) != (divisor < 0));
}

Tensor exact_floor_divide(Operand a, Operand b) {
  if (!has_floats(a, b)) return floor_divide(a, b);
  const Tensor divisor = as_tensors(a, b).second;
  const Tensor rest = fmod(a, b);
  return where(divisor == 0, floor(a / b), round((a - rest) / b) - was_rounded_up(rest, divisor));
}

Tensor exact_pow(Operand base, Operand exponent) {
  if (has_floats(base, exponent)) return pow(base, exponent);
  const auto [b, e] = as_tensors(base, exponent);
  // Past an exponent of 31, only the powers of 0 and ±1 fit, and these need just its lowest bit.
  const Tensor power = integer_pow(b, where(e > 31, 30 + bitwise_and(e, 1), e), 5);
  return where(logical_and(e < 0, abs(b) != 1), 0, power);
}

// Not by `maximum` and `minimum`, which would halve the gradient on a bound. A bound that is NaN is passed on.
Tensor clamp_min(Tensor x, Operand min) {
  const Tensor is_below = x < min;
  return where(min.tensor ? logical_or(is_below, isnan(*min.tensor)) : is_below, min, x);
}

Tensor clamp_max(Tensor x, Operand max) {
  const Tensor is_above = x > max;
  return where(max.tensor ? logical_or(is_above, isnan(*max.tensor)) : is_above, max, x);
}

Tensor order_reversed(Tensor x) { return x.dtype() == DType::f32 ? -x : bitwise_not(x); }

Tensor bitwise_and(Operand a, Operand b) {
  if (has_floats(a, b)) refuse("needs integers or bools, but gets floats");
  return are_bools(a, b) ? minimum(a, b) : apply_scalar(ScalarOp::bitwise_and, {a, b}, DType::i32);
}

Tensor bitwise_or(Operand a, Operand b) { return are_bools(a, b) ? maximum(a, b) : a + b - bitwise_and(a, b); }
Tensor bitwise_xor(Operand a, Operand b) { return are_bools(a, b) ? a != b : a + b - (2 * bitwise_and(a, b)); }
Tensor bitwise_not(Tensor x) { return x.dtype() == DType::boolean ? logical_not(x) : -1 - x; }

Tensor isinf(Tensor x) { return abs(x) == std::numeric_limits<double>::infinity(); }
Tensor isfinite(Tensor x) { return abs(x) < std::numeric_limits<double>::infinity(); }
Tensor signbit(Tensor x) { return logical_or(x < 0, 1 / x < 0); }

}  // namespace lockstep::ops
