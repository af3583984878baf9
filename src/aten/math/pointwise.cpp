#include <cmath>
#include <limits>
#include <numbers>
#include <string>

#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/math/functions.hpp"

namespace lockstep::aten {
namespace {

using Translate = std::function<Results(Call&)>;

Translate unary(Tensor (*function)(Tensor)) {
  return [=](Call& c) { return function(c.tensor()); };
}

// For a function that takes a number as it is.
Translate of_operands(Tensor (*function)(Operand, Operand), std::string_view other = "other") {
  return [=](Call& c) { return function(c.operand("self"), c.operand(other)); };
}

Translate binary(Tensor (*function)(Tensor, Tensor), std::string_view other = "other") {
  return [=](Call& c) {
    const auto [a, b] = as_tensors(c.operand("self"), c.operand(other));
    return function(a, b);
  };
}

// A whole factor leaves integers exact.
Operand times(Call& c, std::string_view factor, const Operand& x) {
  if (c.number(factor, 1) == 1) return x;
  const Tensor tensor = x.tensor ? *x.tensor : ops::full(c.graph(), {}, x.number, c.result_dtype());
  return tensor * c.operand(factor);
}

Results divide(Call& c) {
  const std::string mode = c.text("rounding_mode", "");
  if (mode.empty()) return of_operands(ops::operator/)(c);
  if (mode != "floor" && mode != "trunc") refuse("has no rounding mode \"{}\"", mode);
  return of_operands(mode == "floor" ? ops::exact_floor_divide : ops::trunc_divide)(c);
}

Results clamp_row(Call& c) {
  Tensor x = c.tensor();
  if (c.has("min")) x = clamp_min(x, c.operand("min"));
  if (c.has("max")) x = clamp_max(x, c.operand("max"));
  return x;
}

Results round_row(Call& c) {
  const Tensor x = c.tensor();
  const double decimals = c.number("decimals", 0);
  if (decimals == 0) return round(x);
  const double scale = std::pow(10, std::abs(decimals));
  return decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale;
}

Results nan_to_num(Call& c) {
  const Tensor x = c.tensor();
  const double nan = c.number("nan", 0);
  const double highest = c.number("posinf", std::numeric_limits<float>::max());
  const double lowest = c.number("neginf", std::numeric_limits<float>::lowest());
  if (x.dtype() != DType::f32) return x;
  return where(isfinite(x), x, where(isnan(x), nan, where(x > 0, highest, lowest)));
}

Results isclose(Call& c) {
  const Tensor a = c.tensor();
  const Tensor b = c.tensor("other");
  const Tensor error = abs(a - b);
  const Tensor is_near = error <= c.number("atol", 1e-8) + (c.number("rtol", 1e-5) * abs(b));
  const Tensor is_close = logical_or(a == b, logical_and(isfinite(error), is_near));
  return c.flag("equal_nan", false) ? logical_or(is_close, logical_and(isnan(a), isnan(b))) : is_close;
}

Results lerp_row(Call& c) { return lerp(c.tensor(), c.tensor("end"), cast(c.tensor("weight"), DType::f32)); }

Tensor shift_left(Operand x, Operand bits) { return x * exact_pow(2, as_tensors(x, bits).second); }

Tensor shift_right(Operand x, Operand bits) {
  const auto [value, count] = as_tensors(x, bits);
  return where(logical_or(count < 0, count > 30), -(value < 0), floor_divide(value, exact_pow(2, count)));
}

Tensor logaddexp2(Tensor a, Tensor b) {
  return logaddexp(a * std::numbers::ln2, b * std::numbers::ln2) * std::numbers::log2e;
}

Tensor entropy(Tensor x) {
  const Tensor y = where(x < 0, -std::numeric_limits<double>::infinity(), -xlogy(x, x));
  return with_slope(y, x, [](Tensor at, Tensor) { return -(1 + log(at)); });
}

// Exact at the powers of its base, so that its floor or ceiling is right there.
Tensor logarithm(Tensor x, double base) {
  const Tensor y = log(x) / std::log(base);
  const Tensor whole = round(y);
  return with_slope(where(pow(base, whole) == x, whole, y), x,
                    [=](Tensor at, Tensor) { return 1 / (at * std::log(base)); });
}

Results add_row(Call& c) { return c.operand("self") + times(c, "alpha", c.operand("other")); }
Results sub_row(Call& c) { return c.operand("self") - times(c, "alpha", c.operand("other")); }
Results rsub(Call& c) { return c.operand("other") - times(c, "alpha", c.operand("self")); }
Results addcmul(Call& c) { return c.tensor() + (times(c, "value", c.tensor("tensor1")) * c.tensor("tensor2")); }
Results addcdiv(Call& c) { return c.tensor() + (times(c, "value", c.tensor("tensor1")) / c.tensor("tensor2")); }

}  // namespace

Family arithmetic_rows() {
  using namespace ops;
  return {"Arithmetic",
          {
              {"add", add_row},
              {"sub subtract", sub_row},
              {"rsub", rsub},
              {"mul multiply", of_operands(operator*)},
              {"div divide true_divide", divide},
              {"floor_divide", of_operands(exact_floor_divide)},
              {"remainder", of_operands(ops::remainder)},
              {"fmod", of_operands(ops::fmod)},
              {"pow", of_operands(exact_pow, "exponent")},
              {"float_power", of_operands(ops::pow, "exponent")},
              {"neg negative", unary(operator-)},
              {"abs absolute", unary(ops::abs)},
              {"sign sgn", unary([](Tensor x) { return where(isnan(x), 0, sign(x)); })},
              {"square", unary([](Tensor x) { return x * x; })},
              {"reciprocal", unary([](Tensor x) { return 1 / x; })},
              {"addcmul", addcmul},
              {"addcdiv", addcdiv},
              {"lerp", lerp_row},
              {"copysign", binary(ops::copysign)},
              {"ldexp", binary([](Tensor x, Tensor exponent) { return x * pow(2, exponent); })},
              {"maximum", of_operands(maximum)},
              {"minimum", of_operands(minimum)},
              {"fmax", binary([](Tensor a, Tensor b) { return where(logical_or(a >= b, isnan(b)), a, b); })},
              {"fmin", binary([](Tensor a, Tensor b) { return where(logical_or(a <= b, isnan(b)), a, b); })},
              {"clamp clip clamp_min clamp_max", clamp_row},
              {"nan_to_num", nan_to_num},
              {"floor", unary(ops::floor)},
              {"ceil", unary(ops::ceil)},
              {"trunc fix", unary(ops::trunc)},
              {"round special_round", round_row},
              {"frac", unary([](Tensor x) { return x - trunc(x); })},
              {"heaviside", binary([](Tensor x, Tensor at_zero) { return where(x == 0, at_zero, x > 0); }, "values")},
          }};
}

Family comparison_rows() {
  using namespace ops;
  return {"Comparisons and logic",
          {
              {"eq", of_operands(operator==)},
              {"ne not_equal", of_operands(operator!=)},
              {"lt less", of_operands(operator<)},
              {"le less_equal", of_operands(operator<=)},
              {"gt greater", of_operands(operator>)},
              {"ge greater_equal", of_operands(operator>=)},
              {"isclose", isclose},
              {"isnan", unary(ops::isnan)},
              {"isinf", unary(ops::isinf)},
              {"isfinite", unary(ops::isfinite)},
              {"isposinf", unary([](Tensor x) { return x == std::numeric_limits<double>::infinity(); })},
              {"isneginf", unary([](Tensor x) { return x == -std::numeric_limits<double>::infinity(); })},
              {"signbit", unary(ops::signbit)},
              {"logical_and", binary(logical_and)},
              {"logical_or", binary(logical_or)},
              {"logical_xor", binary([](Tensor a, Tensor b) { return logical_not(a) != logical_not(b); })},
              {"logical_not", unary(logical_not)},
              {"bitwise_and __and__", of_operands(bitwise_and)},
              {"bitwise_or __or__", of_operands(bitwise_or)},
              {"bitwise_xor __xor__", of_operands(bitwise_xor)},
              {"bitwise_not", unary(bitwise_not)},
              {"bitwise_left_shift __lshift__", of_operands(shift_left)},
              {"bitwise_right_shift __rshift__", of_operands(shift_right)},
          }};
}

Family function_rows() {
  using namespace ops;
  using namespace std::numbers;
  return {"Elementwise functions",
          {
              {"sqrt", unary(ops::sqrt)},
              {"rsqrt", unary(rsqrt)},
              {"hypot", binary(ops::hypot)},
              {"exp", unary(ops::exp)},
              {"exp2 special_exp2", unary([](Tensor x) { return pow(2, x); })},
              {"expm1 special_expm1", unary(ops::expm1)},
              {"log", unary(ops::log)},
              {"log2", unary([](Tensor x) { return logarithm(x, 2); })},
              {"log10", unary([](Tensor x) { return logarithm(x, 10); })},
              {"log1p special_log1p", unary(ops::log1p)},
              {"logaddexp", binary(logaddexp)},
              {"logaddexp2", binary(logaddexp2)},
              {"logit special_logit", [](Call& c) { return logit(c.tensor(), c.optional_number("eps")); }},
              {"xlogy special_xlogy", binary(xlogy)},
              {"special_xlog1py", binary(xlog1py)},
              {"special_entr", unary(entropy)},
              {"sin", unary(ops::sin)},
              {"cos", unary(ops::cos)},
              {"tan", unary([](Tensor x) { return sin(x) / cos(x); })},
              {"asin arcsin", unary(ops::asin)},
              {"acos arccos", unary(ops::acos)},
              {"atan arctan", unary([](Tensor x) { return atan2(x, 1); })},
              {"atan2 arctan2", of_operands(ops::atan2)},
              {"sinh", unary(ops::sinh)},
              {"cosh", unary(ops::cosh)},
              {"asinh arcsinh", unary(ops::asinh)},
              {"acosh arccosh", unary(ops::acosh)},
              {"atanh arctanh", unary(ops::atanh)},
              {"sinc special_sinc", unary(sinc)},
              {"deg2rad", unary([](Tensor x) { return x * (pi / 180); })},
              {"rad2deg", unary([](Tensor x) { return x * (180 / pi); })},
              {"erf special_erf", unary(ops::erf)},
              {"erfc special_erfc", unary(ops::erfc)},
              {"erfinv special_erfinv", unary(erfinv)},
              {"special_ndtr", unary([](Tensor x) { return erfc(x / -sqrt2) * 0.5; })},
              {"lgamma special_gammaln", unary(ops::lgamma)},
              {"digamma special_digamma special_psi", unary(digamma)},
          }};
}

}  // namespace lockstep::aten
