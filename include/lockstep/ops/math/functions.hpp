#pragma once

// More of PyTorch's elementwise functions, with its gradients at ties, bounds and zeros.

#include <cmath>
#include <optional>
#include <type_traits>
#include <utility>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// A number becomes a tensor of no axes in the other's graph.
std::pair<Tensor, Tensor> as_tensors(const Operand& a, const Operand& b);
/// Bools and bytes become i32.
Tensor as_number(Tensor x);

// These keep integers exact.
Tensor ceil(Tensor x);
Tensor trunc(Tensor x);
Tensor round(Tensor x);  ///< A half goes to the even side.
Tensor fmod(Operand a, Operand b);
Tensor remainder(Operand a, Operand b);
Tensor trunc_divide(Operand a, Operand b);
/// As Python's `//`, by which 1 // 0.1 is 9, although the quotient rounds to 10.
Tensor exact_floor_divide(Operand a, Operand b);
Tensor exact_pow(Operand base, Operand exponent);
Tensor clamp_min(Tensor x, Operand min);
Tensor clamp_max(Tensor x, Operand max);
/// Turns the order of the elements around, as `-x` does for floats and `~x` for integers.
Tensor order_reversed(Tensor x);

// Of integers or of bools.
Tensor bitwise_and(Operand a, Operand b);
Tensor bitwise_or(Operand a, Operand b);
Tensor bitwise_xor(Operand a, Operand b);
Tensor bitwise_not(Tensor x);

Tensor isinf(Tensor x);
Tensor isfinite(Tensor x);
Tensor signbit(Tensor x);  ///< False for any NaN.

// These give floats.
Tensor copysign(Tensor magnitude, Tensor sign);
Tensor atan2(Operand y, Operand x);
Tensor asin(Tensor x);
Tensor acos(Tensor x);
Tensor sinh(Tensor x);
Tensor cosh(Tensor x);
Tensor asinh(Tensor x);
Tensor acosh(Tensor x);
Tensor atanh(Tensor x);
Tensor sinc(Tensor x);
Tensor hypot(Tensor a, Tensor b);
Tensor lerp(Tensor start, Tensor end, Tensor weight);
Tensor logaddexp(Tensor a, Tensor b);
Tensor log_sigmoid(Tensor x);
Tensor logit(Tensor x, std::optional<double> eps = std::nullopt);
Tensor xlogy(Tensor x, Tensor y);
Tensor xlog1py(Tensor x, Tensor y);
/// `sqrt`, with a gradient of 0 at 0, as norms and deviations have.
Tensor sqrt_flat_at_zero(Tensor x);
Tensor erfc(Tensor x);
Tensor erfinv(Tensor x);
Tensor lgamma(Tensor x);
Tensor digamma(Tensor x);

/// Half the square of `error` up to `delta`, and linear from there on. It takes a tensor or a double.
template <typename Value>
Value huber(Value error, double delta) {
  using std::abs;
  const Value size = abs(error);
  Value quadratic_part = size;
  if constexpr (std::is_same_v<Value, Tensor>) {
    quadratic_part = minimum(size, delta);
  } else {
    quadratic_part = std::fmin(size, delta);
  }
  return quadratic_part * (size - (0.5 * quadratic_part));
}

}  // namespace lockstep::ops
