// Highway compiles a file once for each instruction set, each time in a namespace of its own, by including it again.
// Hence this guard, which toggles, and the lines that open and close each file of vector kernels.
#if defined(LOCKSTEP_CPU_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_VECTORS
#undef LOCKSTEP_CPU_VECTORS
#else
#define LOCKSTEP_CPU_VECTORS
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <limits>

/// Defines the function `name`, which calls its namesake for the best instruction set that the processor has.
#define LOCKSTEP_DISPATCH(name, Request) \
  HWY_EXPORT(name);                      \
  Kernel name(const Request& request) { return HWY_DYNAMIC_DISPATCH(name)(request); }

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Doubles = hn::ScalableTag<double>;

inline constexpr int64_t lanes = hn::MaxLanes(Floats());
inline constexpr int64_t double_lanes = hn::MaxLanes(Doubles());
inline constexpr int64_t line_floats = 16;
inline constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Floats()); }
HWY_INLINE float sum_of(Vector values) { return hn::GetLane(hn::SumOfLanes(Floats(), values)); }
HWY_INLINE hn::Vec<Doubles> load_as_doubles(const float* from) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), from));
}

/// Reaches all lanes of a vector in memory.
struct AllLanes {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(Vector values, float* to) const { hn::StoreU(values, Floats(), to); }
  HWY_INLINE Vector or_else(Vector values, float /*filler*/) const { return values; }
};

// Fewer floats than a vector has, as a half, a quarter and so on. A copy through memory would stall the load after it.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_in_halves(Tag tag, [[maybe_unused]] const float* from, [[maybe_unused]] int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t half_lanes = hn::MaxLanes(Tag()) / 2; half_lanes > 0) {
    const hn::Half<Tag> half;
    const int64_t whole = count & half_lanes;
    const auto rest = load_in_halves(half, from + whole, count);
    return whole != 0 ? hn::Combine(tag, rest, hn::LoadU(half, from)) : hn::ZeroExtendVector(tag, rest);
  }
#endif
  return hn::Zero(tag);
}

template <typename Tag>
HWY_INLINE void store_in_halves([[maybe_unused]] Tag tag, [[maybe_unused]] hn::Vec<Tag> values,
                                [[maybe_unused]] float* to, [[maybe_unused]] int64_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (constexpr int64_t half_lanes = hn::MaxLanes(Tag()) / 2; half_lanes > 0) {
    const hn::Half<Tag> half;
    const int64_t whole = count & half_lanes;
    if (whole != 0) hn::StoreU(hn::LowerHalf(half, values), half, to);
    store_in_halves(half, whole != 0 ? hn::UpperHalf(half, values) : hn::LowerHalf(half, values), to + whole, count);
  }
#endif
}

/// Reaches the first `count` lanes, which are not all, and no memory past them. The others load as 0.
struct FirstLanes {
  HWY_INLINE Vector load(const float* from) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    return load_in_halves(Floats(), from, count);
#else
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#endif
  }
  HWY_INLINE void store(Vector values, float* to) const {
#if HWY_MEM_OPS_MIGHT_FAULT
    store_in_halves(Floats(), values, to, count);
#else
    hn::BlendedStore(values, hn::FirstN(Floats(), count), Floats(), to);
#endif
  }
  /// Puts `filler` in the other lanes.
  HWY_INLINE Vector or_else(Vector values, float filler) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), values, splat(filler));
  }

  int64_t count;
};

/// Calls `body(index, reach)` for each vector of `count` floats, with `AllLanes` or, for a tail, `FirstLanes`.
template <typename Body>
HWY_INLINE HWY_FLATTEN void for_each_vector(int64_t count, Body body) {
  int64_t index = 0;
  for (; index + lanes <= count; index += lanes) body(index, AllLanes());
  if (index < count) body(index, FirstLanes{count - index});
}

/// The bits of a magnitude. They order as the magnitudes do, with ∞ and then NaN above every number.
HWY_INLINE hn::Vec<Words> magnitude_bits(Vector values) { return hn::BitCast(Words(), hn::Abs(values)); }

HWY_INLINE float largest_of(hn::Vec<Words> magnitudes) {
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Words(), magnitudes)));
}

/// NaN if any value is.
inline float largest_magnitude(const float* values, int64_t count) {
  hn::Vec<Words> largest = hn::Zero(Words());
  for_each_vector(count,
                  [&](int64_t i, auto reach) { largest = hn::Max(largest, magnitude_bits(reach.load(values + i))); });
  return largest_of(largest);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
