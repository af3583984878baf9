// Functions of floats, each in a form that neither overflows early nor cancels.

#include "lockstep/ops/math/functions.hpp"

#include <initializer_list>
#include <limits>
#include <numbers>

#include "lockstep/ops/math/custom_gradient.hpp"
#include "ops/primitives/scalar.hpp"

namespace lockstep::ops {
namespace {

using Inputs = const std::vector<Tensor>&;
using std::numbers::ln2;
using std::numbers::pi;

// From here on, x² ± 1 rounds to x².
constexpr double dwarfs_one = 1e4;

// The highest power comes first.
Tensor polynomial(Tensor x, std::initializer_list<double> coefficients) {
  const double* next = coefficients.begin();
  Tensor value = (x * next[0]) + next[1];
  for (next += 2; next != coefficients.end(); ++next) value = (value * x) + *next;
  return value;
}

Tensor one_less_square(Tensor x) { return (1.0 - x) * (1.0 + x); }

// eˣ / 2, which is finite a little longer than eˣ.
Tensor half_exp(Tensor x) {
  const Tensor root = exp(x * 0.5);
  return root * 0.5 * root;
}

// x times `logarithm`, which is that of `argument`, and 0 where x is.
Tensor times_log(Tensor x, Tensor argument, Tensor logarithm) {
  const Tensor y = where(logical_and(x == 0, logical_not(isnan(argument))), 0, x * logarithm);
  return with_gradient(y, {x, argument}, [](Inputs in, Tensor, Tensor dy) {
    const Tensor is_flat = logical_or(dy == 0, logical_and(in[0] == 0, in[1] <= 0));
    return std::vector{where(is_flat, 0, dy * log(in[1])), dy * in[0] / in[1]};
  });
}

// The recurrence takes x to where the asymptotic series is exact in f32.
constexpr int gamma_shift = 6;

Tensor positive_digamma(Tensor x) {
  const Tensor shifted = x + gamma_shift;
  const Tensor inverse = 1 / shifted;
  const Tensor square = inverse * inverse;
  Tensor y = log(shifted) - (0.5 * inverse) - (square * polynomial(square, {1.0 / 252, -1.0 / 120, 1.0 / 12}));
  for (int step = gamma_shift; step-- > 0;) y = y - (1 / (x + step));
  return y;
}

}  // namespace

Tensor copysign(Tensor magnitude, Tensor sign) {
  const Tensor size = abs(cast(magnitude, DType::f32));
  return where(signbit(sign), -size, size);
}

Tensor atan2(Operand y, Operand x) { return apply_scalar(ScalarOp::atan2, {y, x}); }

Tensor asin(Tensor x) {
  return with_slope(atan2(x, sqrt(one_less_square(x))), x,
                    [](Tensor at, Tensor) { return rsqrt(one_less_square(at)); });
}

Tensor acos(Tensor x) {
  return with_slope(atan2(sqrt(one_less_square(x)), x), x,
                    [](Tensor at, Tensor) { return -rsqrt(one_less_square(at)); });
}

Tensor sinh(Tensor x) {
  const Tensor y = where(abs(x) < 20, (expm1(x) - expm1(-x)) * 0.5, sign(x) * half_exp(abs(x)));
  return with_slope(y, x, [](Tensor at, Tensor) { return cosh(at); });
}

Tensor cosh(Tensor x) {
  return with_slope(half_exp(x) + half_exp(-x), x, [](Tensor at, Tensor) { return sinh(at); });
}

Tensor asinh(Tensor x) {
  const Tensor size = abs(cast(x, DType::f32));
  const Tensor square = size * size;
  const Tensor y = where(size > dwarfs_one, log(size) + ln2, log1p(size + (square / (1 + sqrt(1 + square)))));
  return with_slope(sign(x) * y, x, [](Tensor at, Tensor) { return rsqrt((at * at) + 1); });
}

Tensor acosh(Tensor x) {
  const Tensor excess = x - 1.0;
  const Tensor y = where(x > dwarfs_one, log(x) + ln2, log1p(excess + (sqrt(excess) * sqrt(x + 1.0))));
  return with_slope(y, x, [](Tensor at, Tensor) { return rsqrt((at - 1) * (at + 1)); });
}

Tensor atanh(Tensor x) {
  return with_slope((log1p(x) - log1p(-x)) * 0.5, x, [](Tensor at, Tensor) { return 1 / one_less_square(at); });
}

Tensor sinc(Tensor x) {
  const Tensor angle = where(x == 0, 1.0, x * pi);
  return where(x == 0, 1, sin(angle) / angle);
}

Tensor hypot(Tensor a, Tensor b) {
  const Tensor longer = maximum(abs(a), abs(b));
  const Tensor shorter = minimum(abs(a), abs(b));
  const Tensor ratio = where(longer == shorter, 1, shorter / longer);
  const Tensor y = where(logical_or(isinf(a), isinf(b)), std::numeric_limits<double>::infinity(),
                         longer * sqrt(1 + (ratio * ratio)));
  return with_gradient(y, {a, b}, [](Inputs x, Tensor length, Tensor dy) {
    return std::vector{dy * x[0] / length, dy * x[1] / length};
  });
}

// From the nearer end, so that both ends are exact.
Tensor lerp(Tensor start, Tensor end, Tensor weight) {
  const Tensor span = end - start;
  return where(abs(weight) < 0.5, start + (weight * span), end - (span * (1 - weight)));
}

Tensor logaddexp(Tensor a, Tensor b) {
  // Equal infinities have no difference.
  const Tensor gap = where(a == b, 0, abs(a - b));
  return with_gradient(maximum(a, b) + log1p(exp(-gap)), {a, b}, [](Inputs x, Tensor, Tensor dy) {
    return std::vector{dy * sigmoid(x[0] - x[1]), dy * sigmoid(x[1] - x[0])};
  });
}

Tensor log_sigmoid(Tensor x) {
  return with_slope(minimum(x, 0) - log1p(exp(-abs(x))), x, [](Tensor at, Tensor) { return sigmoid(-at); });
}

Tensor logit(Tensor x, std::optional<double> eps) {
  if (eps && *eps >= 0) x = where(x < *eps, *eps, clamp_max(x, 1 - *eps));
  return with_slope(log(x / (1 - x)), x, [](Tensor at, Tensor y) { return where(isnan(y), y, 1 / (at * (1 - at))); });
}

Tensor xlogy(Tensor x, Tensor y) { return times_log(x, y, log(y)); }
Tensor xlog1py(Tensor x, Tensor y) { return times_log(x, y + 1.0, log1p(y)); }

Tensor sqrt_flat_at_zero(Tensor x) {
  return with_slope(sqrt(x), x, [](Tensor, Tensor y) { return where(y == 0, 0, 0.5 / y); });
}

Tensor erfc(Tensor x) { return apply_scalar(ScalarOp::erfc, {x}); }

// Newton's method, from the estimate in Winitzki, "A handy approximation for the error function and its inverse".
Tensor erfinv(Tensor x) {
  constexpr double a = 0.147;
  const auto slope = [](Tensor, Tensor y) { return exp(y * y) * (0.5 / std::numbers::inv_sqrtpi); };
  const Tensor size = abs(cast(x, DType::f32));
  const Tensor logarithm = log1p(size) + log1p(-size);
  const Tensor middle = (2 / (pi * a)) + (logarithm * 0.5);
  Tensor y = sqrt(clamp_min(sqrt((middle * middle) - (logarithm / a)) - middle, 0));
  for (int step = 0; step < 3; ++step) {
    y = y - (where(size < 0.5, erf(y) - size, (1 - size) - erfc(y)) * slope(size, y));
  }
  return with_slope(sign(x) * where(size == 1, std::numeric_limits<double>::infinity(), y), x, slope);
}

Tensor lgamma(Tensor x) { return apply_scalar(ScalarOp::lgamma, {x}); }

// Below 0 by the reflection formula. Its gradient is that of these expressions.
Tensor digamma(Tensor x) {
  x = cast(x, DType::f32);
  const Tensor is_negative = x < 0;
  const Tensor y = positive_digamma(where(is_negative, 1 - x, x));
  const Tensor angle = where(is_negative, (x - round(x)) * pi, 1);
  const Tensor reflection = where(angle == 0, std::numeric_limits<double>::quiet_NaN(), pi * cos(angle) / sin(angle));
  return where(is_negative, y - reflection, y);
}

}  // namespace lockstep::ops
