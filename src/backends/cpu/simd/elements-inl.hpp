#if defined(LOCKSTEP_CPU_ELEMENTS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_ELEMENTS
#undef LOCKSTEP_CPU_ELEMENTS
#else
#define LOCKSTEP_CPU_ELEMENTS
#endif

#include <algorithm>
#include <cstring>

#include "backends/cpu/ops/epilogue.hpp"
#include "backends/cpu/simd/vectors-inl.hpp"

// Vectors of floats, from and to tensors of either precision.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

using HalfWords = hn::Rebind<uint16_t, Floats>;

HWY_INLINE Vector widened(hn::Vec<HalfWords> bits) {
  return hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits)));
}

/// Of finite values.
HWY_INLINE Vector widened_f16(hn::Vec<HalfWords> bits) {
  return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
}

/// Rounds as `to_bf16` does, into the lower half of each lane.
HWY_INLINE hn::Vec<Words> bf16_bits(Vector values) {
  const hn::Vec<Words> bits = hn::BitCast(Words(), values);
  const hn::Vec<Words> odd = hn::ShiftRight<16>(bits) & hn::Set(Words(), 1);
  return hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(values)),
                                           bits | hn::Set(Words(), 0x400000), bits + odd + hn::Set(Words(), 0x7FFF)));
}

HWY_INLINE hn::Vec<HalfWords> narrowed(Vector values) {
#if HWY_TARGET == HWY_AVX3
  // It rounds alike, and denormals count as 0 anyway. Highway has no target with this instruction.
  if (HWY_LIKELY(__builtin_cpu_supports("avx512bf16"))) {
    __m256i bits;
    asm volatile("vcvtneps2bf16 %1, %0" : "=v"(bits) : "v"(values.raw));
    return hn::Vec<HalfWords>{bits};
  }
#endif
  return hn::DemoteTo(HalfWords(), hn::BitCast(hn::RebindToSigned<Floats>(), bf16_bits(values)));
}

HWY_INLINE Vector load(AllLanes /*reach*/, const Bf16* from) { return widened(hn::LoadU(HalfWords(), &from->bits)); }

HWY_INLINE void store(AllLanes /*reach*/, Vector values, Bf16* to) {
  hn::StoreU(narrowed(values), HalfWords(), &to->bits);
}

#if HWY_MEM_OPS_MIGHT_FAULT
// Inlined, the tails in bf16 would be most of the code.
inline HWY_NOINLINE Vector load(FirstLanes reach, const Bf16* from) {
  std::array<Bf16, lanes> buffer{};
  std::copy_n(from, std::min(reach.count, lanes), buffer.data());
  return load(AllLanes(), buffer.data());
}

inline HWY_NOINLINE void store(FirstLanes reach, Vector values, Bf16* to) {
  std::array<Bf16, lanes> buffer;
  store(AllLanes(), values, buffer.data());
  std::copy_n(buffer.data(), std::min(reach.count, lanes), to);
}
#else
HWY_INLINE Vector load(FirstLanes reach, const Bf16* from) {
  return widened(hn::MaskedLoad(hn::FirstN(HalfWords(), reach.count), HalfWords(), &from->bits));
}

HWY_INLINE void store(FirstLanes reach, Vector values, Bf16* to) {
  hn::BlendedStore(narrowed(values), hn::FirstN(HalfWords(), reach.count), HalfWords(), &to->bits);
}
#endif

HWY_INLINE Vector load(AllLanes /*reach*/, const F16* from) { return widened_f16(hn::LoadU(HalfWords(), &from->bits)); }

inline HWY_NOINLINE Vector load(FirstLanes reach, const F16* from) {
  std::array<F16, lanes> buffer{};
  std::copy_n(from, std::min(reach.count, lanes), buffer.data());
  return load(AllLanes(), buffer.data());
}

template <typename Reach>
HWY_INLINE Vector load(Reach reach, const float* from) {
  return reach.load(from);
}

template <typename Reach>
HWY_INLINE Vector load(Reach reach, Elements from, int64_t index) {
  if (from.precision == Precision::bf16) return load(reach, static_cast<const Bf16*>(from.data) + index);
  return reach.load(from.fp32() + index);
}

template <typename Reach>
HWY_INLINE void store(Reach reach, Vector values, Elements to, int64_t index) {
  if (to.precision == Precision::bf16) return store(reach, values, static_cast<Bf16*>(to.data) + index);
  reach.store(values, static_cast<float*>(to.data) + index);
}

inline void convert(Elements from, Elements to, int64_t count) {
  if (from.precision == to.precision) {
    std::memcpy(to.data, from.data, from.bytes_of(count));
  } else if (from.precision == Precision::fp16) {
    const auto* halves = static_cast<const F16*>(from.data);
    for_each_vector(count, [=](int64_t i, auto reach) { store(reach, load(reach, halves + i), to, i); });
  } else if (to.precision == Precision::bf16) {
    auto* halves = static_cast<Bf16*>(to.data);
    for_each_vector(count, [=](int64_t i, auto reach) { store(reach, reach.load(from.fp32() + i), halves + i); });
  } else {
    const auto* halves = static_cast<const Bf16*>(from.data);
    for_each_vector(count, [=](int64_t i, auto reach) { store(reach, load(reach, halves + i), {to.data}, i); });
  }
}

/// Into the second-level cache.
HWY_INLINE void prefetch(Elements first, int64_t count) {
  for (int64_t byte = 0, end = first.bytes_of(count); byte < end; byte += line_floats * sizeof(float)) {
    __builtin_prefetch(static_cast<const char*>(first.data) + byte, 0, 2);
  }
}

/// Not `Max`, which may drop a NaN.
HWY_INLINE Vector relu_of(Vector x) { return hn::IfThenZeroElse(x < zeros(), x); }
HWY_INLINE Vector relu_gradient_of(Vector dy, Vector y) { return hn::IfThenZeroElse(y <= zeros(), dy); }

/// Stores a kernel's results, after its epilogue.
template <typename Reach>
HWY_INLINE void put(Reach reach, Vector values, const Destination& to, int64_t index) {
  if (to.addend.data != nullptr) values += load(reach, to.addend, index);
  if (to.relu) values = relu_of(values);
  if (to.gate.data != nullptr) values = relu_gradient_of(values, load(reach, to.gate, index));
  store(reach, values, to.output, index);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
