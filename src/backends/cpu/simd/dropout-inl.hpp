#if defined(LOCKSTEP_CPU_DROPOUT) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_DROPOUT
#undef LOCKSTEP_CPU_DROPOUT
#else
#define LOCKSTEP_CPU_DROPOUT
#endif

#include "backends/cpu/simd/vectors-inl.hpp"
#include "lockstep/ops/dropout.hpp"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// `ops::dropout_keeps` for a vector of elements whose indices lie `index_step` apart.
class DropoutMask {
 public:
  HWY_INLINE DropoutMask(const ops::Dropout& op, uint64_t mask_key, int64_t index_step)
      : counters_((hn::Iota(Words(), 0) * words(index_step)) + words(mask_key)),
        high_key_(words(mask_key >> 32U)),
        threshold_(words(op.threshold())),
        scale_(splat(op.scale())) {}

  /// What the elements from `index` on are multiplied by.
  HWY_INLINE Vector factors(int64_t index) const {
    const WordVector bits = mix(hn::Xor(mix(counters_ + words(index)), high_key_));
    return hn::IfThenZeroElse(hn::RebindMask(Floats(), bits < threshold_), scale_);
  }

 private:
  using WordVector = hn::Vec<Words>;

  static HWY_INLINE WordVector words(uint64_t low_bits) { return hn::Set(Words(), static_cast<uint32_t>(low_bits)); }

  // `mix32` in each lane.
  static HWY_INLINE WordVector mix(WordVector bits) {
    bits = hn::Xor(bits, hn::ShiftRight<16>(bits)) * words(0x85EBCA6BU);
    bits = hn::Xor(bits, hn::ShiftRight<13>(bits)) * words(0xC2B2AE35U);
    return hn::Xor(bits, hn::ShiftRight<16>(bits));
  }

  WordVector counters_;
  WordVector high_key_;
  WordVector threshold_;
  Vector scale_;
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
