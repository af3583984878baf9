#if defined(LOCKSTEP_CPU_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_MATH
#undef LOCKSTEP_CPU_MATH
#else
#define LOCKSTEP_CPU_MATH
#endif

#include <cmath>

#include "backends/cpu/simd/functions-inl.hpp"

// The C library's functions for every float. Highway's are defined only within a range, and not for a NaN.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

HWY_INLINE Vector minimum_of(Vector a, Vector b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vector maximum_of(Vector a, Vector b) { return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }

HWY_INLINE Vector sign_of(Vector x) {
  return hn::IfThenElse(x > zeros(), splat(1), hn::IfThenElse(x < zeros(), splat(-1), x));
}

/// Beyond these bounds, eˣ is 0 or ∞.
HWY_INLINE Vector exponent_in_range(Vector x) { return hn::Min(hn::Max(x, splat(-104)), splat(104)); }

HWY_INLINE Vector exp_of(Vector x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Floats(), exponent_in_range(x))); }

HWY_INLINE Vector expm1_of(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Expm1(Floats(), exponent_in_range(x)));
}

HWY_INLINE Vector log_of(Vector x) {
  // The root of ∞ is ∞, and that of a negative number is NaN, as their logarithms are.
  const Vector not_finite = hn::IfThenElse(x == zeros(), splat(-infinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > zeros(), x < splat(infinity)), hn::Log(Floats(), x), not_finite);
}

/// The quotient makes up for the rounding of 1 + x: see Goldberg, "What every computer scientist should know about
/// floating-point arithmetic", theorem 4.
HWY_INLINE Vector log1p_of(Vector x) {
  const Vector sum = splat(1) + x;
  return hn::IfThenElse(hn::Or(sum == splat(1), x == splat(infinity)), x, log_of(sum) * (x / (sum - splat(1))));
}

/// Near 0 it is Taylor's series, since 2Φ − 1 would lose its digits there.
HWY_INLINE Vector erf_of(Vector x) {
  const Vector square = x * x;
  Vector series = splat(-1.0F / 1320);
  for (const float term : {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F}) {
    series = hn::MulAdd(series, square, splat(term));
  }
  const Vector cumulative = normal_at(x * splat(std::numbers::sqrt2_v<float>)).cumulative;
  return hn::IfThenElse(square < splat(0.25F), splat(2 * std::numbers::inv_sqrtpi_v<float>) * x * series,
                        hn::MulAdd(splat(2), cumulative, splat(-1)));
}

/// `quick(x)`, but `exact` in the lanes whose angle is too wide for it, or not finite.
template <typename Quick>
HWY_INLINE Vector of_angle(Vector x, Quick quick, float (*exact)(float)) {
  const Mask is_narrow = hn::Abs(x) < splat(39000);
  const Vector narrow = quick(hn::IfThenElseZero(is_narrow, x));
  if (HWY_LIKELY(hn::AllTrue(Floats(), is_narrow))) return narrow;
  std::array<float, lanes> values;
  AllLanes().store(x, values.data());
  for (float& value : values) value = exact(value);
  return hn::IfThenElse(is_narrow, narrow, AllLanes().load(values.data()));
}

HWY_INLINE Vector sin_of(Vector x) {
  return of_angle(x, [](Vector angle) { return hn::Sin(Floats(), angle); }, sinf);
}

HWY_INLINE Vector cos_of(Vector x) {
  return of_angle(x, [](Vector angle) { return hn::Cos(Floats(), angle); }, cosf);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
