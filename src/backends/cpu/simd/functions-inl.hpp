#if defined(LOCKSTEP_CPU_FUNCTIONS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_FUNCTIONS
#undef LOCKSTEP_CPU_FUNCTIONS
#else
#define LOCKSTEP_CPU_FUNCTIONS
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "backends/cpu/simd/vectors-inl.hpp"

// Elementary functions that pass a NaN on, which Highway's do not promise.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// For x up to about 0, so that it cannot overflow. It is 2ⁿ·eʳ for the whole n that makes r least, with eʳ by Taylor's
/// series, which is then off by at most 2e-7. What would be denormal is 0.
HWY_INLINE Vector exp_of_negative(Vector x) {
  // A sum of this size has no fraction, and its low bits are those of 2ⁿ's exponent.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector n = rounded - rounder;
  // ln 2 in two parts, of which the first is short enough for its product with n to be exact.
  constexpr float ln2_head = 0x1.62ep-1F;
  constexpr auto ln2_tail = static_cast<float>(std::numbers::ln2 - ln2_head);
  const Vector r = hn::NegMulAdd(n, splat(ln2_tail), hn::NegMulAdd(n, splat(ln2_head), x));
  Vector series = hn::MulAdd(splat(1.0F / 720), r, splat(1.0F / 120));
  series = hn::MulAdd(series, r, splat(1.0F / 24));
  series = hn::MulAdd(series, r, splat(1.0F / 6));
  series = hn::MulAdd(series, r, splat(0.5F));
  series = hn::MulAdd(series, r, splat(1));
  series = hn::MulAdd(series, r, splat(1));
  const Vector power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Words(), rounded)));
  return hn::IfThenZeroElse(x < splat(-87), series * power);
}

HWY_INLINE Vector tanh_of(Vector x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Floats(), x)); }

HWY_INLINE Vector sigmoid_of(Vector x) {
  const Vector small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < zeros(), small, splat(1)) / (splat(1) + small);
}

struct Distribution {
  Vector cumulative;
  Vector density;
};

/// The standard normal distribution, by formula 26.2.17 of Abramowitz and Stegun, which is off by less than 1e-7.
HWY_INLINE Distribution normal_at(Vector x) {
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const Vector density = splat(peak) * exp_of_negative(splat(-0.5F) * x * x);
  const Vector t = splat(1) / hn::MulAdd(splat(0.2316419F), hn::Abs(x), splat(1));
  Vector series = hn::MulAdd(splat(1.330274429F), t, splat(-1.821255978F));
  series = hn::MulAdd(series, t, splat(1.781477937F));
  series = hn::MulAdd(series, t, splat(-0.356563782F));
  series = hn::MulAdd(series, t, splat(0.319381530F));
  const Vector tail = density * series * t;
  return {.cumulative = hn::IfThenElse(x < zeros(), tail, splat(1) - tail), .density = density};
}

/// Its approximation (1 + tanh u) / 2 with u = √(2/π)·(x + 0.044715x³), which is the sigmoid of 2u.
HWY_INLINE Distribution tanh_normal_at(Vector x) {
  constexpr float linear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float cubic = linear * 0.044715F;
  const Vector cumulative = sigmoid_of(x * hn::MulAdd(splat(cubic), x * x, splat(linear)));
  const Vector slope = hn::MulAdd(splat(3 * cubic), x * x, splat(linear));
  return {.cumulative = cumulative, .density = cumulative * (splat(1) - cumulative) * slope};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
