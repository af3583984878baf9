#include "backends/cpu/primitives/scalar_ops.hpp"

#include <bit>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/primitives/scalar_ops.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/primitives/math-inl.hpp"
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

static_assert(widest_vector % lanes == 0);

using Integers = hn::RebindToSigned<Floats>;
using IntegerVector = hn::Vec<Integers>;

// An instruction's loop over a block. `Tag` says what its operands hold.
template <typename Tag>
struct BlockLoop {
  HWY_INLINE hn::Vec<Tag> operand(size_t which, int64_t i) const {
    return hn::BitCast(Tag(), hn::LoadU(Words(), operands[which].words + (operands[which].is_uniform ? 0 : i)));
  }
  template <typename Compute>
  HWY_INLINE void each(Compute compute) const {
    for (int64_t i = 0; i < count; i += lanes) hn::StoreU(hn::BitCast(Words(), compute(i)), Words(), results + i);
  }
  template <typename Function>
  HWY_INLINE void unary(Function function) const {
    each([&](int64_t i) { return function(operand(0, i)); });
  }
  template <typename Function>
  HWY_INLINE void binary(Function function) const {
    each([&](int64_t i) { return function(operand(0, i), operand(1, i)); });
  }
  // For what has no vector form.
  hn::TFromD<Tag> lane(size_t which, int64_t i) const {
    return std::bit_cast<hn::TFromD<Tag>>(operands[which].words[operands[which].is_uniform ? 0 : i]);
  }
  template <typename Function>
  void unary_by_lane(Function function) const {
    for (int64_t i = 0; i < count; ++i) results[i] = std::bit_cast<uint32_t>(function(lane(0, i)));
  }
  template <typename Function>
  void binary_by_lane(Function function) const {
    for (int64_t i = 0; i < count; ++i) results[i] = std::bit_cast<uint32_t>(function(lane(0, i), lane(1, i)));
  }

  std::array<RegisterValues, 3> operands;
  int64_t count;
  uint32_t* results;
};

template <typename AnyMask>
HWY_INLINE IntegerVector bools_of(AnyMask mask) {
  return hn::IfThenElseZero(hn::RebindMask(Integers(), mask), hn::Set(Integers(), 1));
}

int32_t floor_quotient(int32_t dividend, int32_t divisor) {
  if (divisor == 0) return 0;
  const int64_t wide = dividend;  // So that the least integer over −1 wraps.
  const bool rounded_up = wide % divisor != 0 && (dividend < 0) != (divisor < 0);
  return static_cast<int32_t>((wide / divisor) - (rounded_up ? 1 : 0));
}

// `std::lgamma` writes the sign to a global variable, which threads would race for.
float log_gamma(float x) {
  int sign = 0;
  return lgammaf_r(x, &sign);
}

// What floats and integers compute alike.
template <typename Tag>
HWY_INLINE void run_on_numbers(const RegisterInstruction& instruction, const BlockLoop<Tag> loop) {
  using enum ops::ScalarOp;
  using Numbers = hn::Vec<Tag>;
  switch (instruction.op) {
    case add: return loop.binary([](Numbers a, Numbers b) { return a + b; });
    case sub: return loop.binary([](Numbers a, Numbers b) { return a - b; });
    case equal: return loop.binary([](Numbers a, Numbers b) { return bools_of(a == b); });
    case not_equal: return loop.binary([](Numbers a, Numbers b) { return bools_of(hn::Not(a == b)); });
    case less: return loop.binary([](Numbers a, Numbers b) { return bools_of(a < b); });
    case less_equal: return loop.binary([](Numbers a, Numbers b) { return bools_of(hn::Or(a < b, a == b)); });
    default:  // A cast to bool, or one that changes no bit.
      if (instruction.dtype != DType::boolean) return loop.unary([](Numbers x) { return x; });
      return loop.unary([](Numbers x) { return bools_of(hn::Not(x == hn::Zero(Tag()))); });
  }
}

HWY_NOINLINE HWY_FLATTEN void run_on_integers(const RegisterInstruction& instruction, const BlockLoop<Integers> loop) {
  using enum ops::ScalarOp;
  switch (instruction.op) {
    case mul:  // Unsigned, so that it wraps on every target.
      return loop.binary(
          [](IntegerVector a, IntegerVector b) { return hn::Mul(hn::BitCast(Words(), a), hn::BitCast(Words(), b)); });
    case div: return loop.binary_by_lane(floor_quotient);
    case bitwise_and: return loop.binary([](IntegerVector a, IntegerVector b) { return hn::And(a, b); });
    case minimum: return loop.binary([](IntegerVector a, IntegerVector b) { return hn::Min(a, b); });
    case maximum: return loop.binary([](IntegerVector a, IntegerVector b) { return hn::Max(a, b); });
    case where:
      return loop.each([&](int64_t i) {
        return hn::IfThenElse(loop.operand(0, i) == hn::Zero(Integers()), loop.operand(2, i), loop.operand(1, i));
      });
    default:
      if (instruction.op != cast || instruction.dtype != DType::f32) return run_on_numbers(instruction, loop);
      return loop.unary([](IntegerVector x) { return hn::ConvertTo(Floats(), x); });
  }
}

HWY_NOINLINE HWY_FLATTEN void run_on_floats(const RegisterInstruction& instruction, const BlockLoop<Floats> loop) {
  using enum ops::ScalarOp;
  switch (instruction.op) {
    case neg: return loop.unary([](Vector x) { return hn::Neg(x); });
    case abs: return loop.unary([](Vector x) { return hn::Abs(x); });
    case sign: return loop.unary([](Vector x) { return sign_of(x); });
    case floor: return loop.unary([](Vector x) { return hn::Floor(x); });
    case exp: return loop.unary([](Vector x) { return exp_of(x); });
    case expm1: return loop.unary([](Vector x) { return expm1_of(x); });
    case log: return loop.unary([](Vector x) { return log_of(x); });
    case log1p: return loop.unary([](Vector x) { return log1p_of(x); });
    case sqrt: return loop.unary([](Vector x) { return hn::Sqrt(x); });
    case rsqrt: return loop.unary([](Vector x) { return splat(1) / hn::Sqrt(x); });
    case tanh: return loop.unary([](Vector x) { return tanh_of(x); });
    case sigmoid: return loop.unary([](Vector x) { return sigmoid_of(x); });
    case erf: return loop.unary([](Vector x) { return erf_of(x); });
    case erfc: return loop.unary_by_lane([](float x) { return std::erfc(x); });
    case lgamma: return loop.unary_by_lane(log_gamma);
    case sin: return loop.unary([](Vector x) { return sin_of(x); });
    case cos: return loop.unary([](Vector x) { return cos_of(x); });
    case round_to_bf16: return loop.unary([](Vector x) { return hn::ShiftLeft<16>(bf16_bits(x)); });
    case pow: return loop.binary_by_lane([](float base, float exponent) { return std::pow(base, exponent); });
    case atan2: return loop.binary_by_lane([](float a, float b) { return std::atan2(a, b); });
    case fmod: return loop.binary_by_lane([](float a, float b) { return std::fmod(a, b); });
    case mul: return loop.binary([](Vector a, Vector b) { return a * b; });
    case div: return loop.binary([](Vector a, Vector b) { return a / b; });
    case minimum: return loop.binary([](Vector a, Vector b) { return minimum_of(a, b); });
    case maximum: return loop.binary([](Vector a, Vector b) { return maximum_of(a, b); });
    default:
      if (instruction.op != cast || instruction.dtype != DType::i32) return run_on_numbers(instruction, loop);
      return loop.unary([](Vector x) { return hn::ConvertTo(Integers(), hn::IfThenZeroElse(hn::IsNaN(x), x)); });
  }
}

}  // namespace

void run_instruction(const RegisterInstruction& instruction, const std::array<RegisterValues, 3>& operands,
                     int64_t count, uint32_t* results) {
  if (instruction.reads_floats && instruction.op != ops::ScalarOp::where) {
    run_on_floats(instruction, {operands, count, results});
  } else {
    run_on_integers(instruction, {operands, count, results});
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
HWY_EXPORT(run_instruction);
void run_instruction(const RegisterInstruction& instruction, const std::array<RegisterValues, 3>& operands,
                     int64_t count, uint32_t* results) {
  HWY_DYNAMIC_DISPATCH(run_instruction)(instruction, operands, count, results);
}
}  // namespace lockstep::cpu
#endif
