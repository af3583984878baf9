#if defined(LOCKSTEP_CPU_PAIRS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_PAIRS
#undef LOCKSTEP_CPU_PAIRS
#else
#define LOCKSTEP_CPU_PAIRS
#endif

#include "backends/cpu/simd/elements-inl.hpp"

// Products in bf16. A lane holds a pair of factors, and one instruction adds both of its products to an fp32 sum.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

HWY_INLINE Vector pair_of(Vector low, Vector high) {
  return hn::BitCast(Floats(), bf16_bits(low) | hn::ShiftLeft<16>(bf16_bits(high)));
}

struct SingleProduct {
  static constexpr int64_t terms = 1;
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }
};

struct EmulatedPairProduct {
  static constexpr int64_t terms = 2;
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    const auto low = [](Vector pairs) { return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::BitCast(Words(), pairs))); };
    const Vector high = hn::BitCast(Floats(), hn::Set(Words(), 0xFFFF0000));
    return hn::MulAdd(low(a), low(b), hn::MulAdd(hn::And(a, high), hn::And(b, high), sum));
  }
};

#if HWY_TARGET == HWY_AVX3
/// Highway has no target with this instruction.
struct NativePairProduct {
  static constexpr int64_t terms = 2;
  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    __m512 result = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(a.raw), "v"(b.raw));
    return Vector{result};
  }
};
#else
using NativePairProduct = EmulatedPairProduct;
#endif

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
