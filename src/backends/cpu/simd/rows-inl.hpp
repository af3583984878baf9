#if defined(LOCKSTEP_CPU_ROWS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_ROWS
#undef LOCKSTEP_CPU_ROWS
#else
#define LOCKSTEP_CPU_ROWS
#endif

#include "backends/cpu/simd/functions-inl.hpp"

// Loops over one row of floats.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

HWY_INLINE float dot(const float* a, const float* b, int64_t count) {
  Vector sums = zeros();
  for_each_vector(count, [&](int64_t i, auto reach) { sums = hn::MulAdd(reach.load(a + i), reach.load(b + i), sums); });
  return sum_of(sums);
}

/// sums += factor · values
HWY_INLINE void add_scaled(const float* values, float factor, int64_t count, float* sums) {
  for_each_vector(count, [=](int64_t i, auto reach) {
    reach.store(hn::MulAdd(reach.load(values + i), splat(factor), reach.load(sums + i)), sums + i);
  });
}

/// It may overlook a NaN.
inline float largest_value(const float* values, int64_t count) {
  Vector largest = splat(-infinity);
  for_each_vector(count, [&](int64_t i, auto reach) {
    largest = hn::Max(largest, reach.or_else(reach.load(values + i), -infinity));
  });
  return hn::GetLane(hn::MaxOfLanes(Floats(), largest));
}

/// Returns the sum of exp(value − largest). `terms`, which may be null or the values, gets each of them.
inline float exponentiate(const float* values, int64_t count, float largest, float* terms) {
  Vector sums = zeros();
  for_each_vector(count, [&](int64_t i, auto reach) {
    const Vector exponentials = exp_of_negative(reach.or_else(reach.load(values + i) - splat(largest), -infinity));
    sums += exponentials;
    if (terms != nullptr) reach.store(exponentials, terms + i);
  });
  return sum_of(sums);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
