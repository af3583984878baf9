#pragma once

// The instructions of an elementwise program. Each is a branch of its own with its result in memory, so the compiler
// cannot contract two of them.

#include <cmath>

#include "backends/cuda/common/wide.cuh"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cuda {

__device__ inline uint32_t word_of(float value) {
  uint32_t word = 0;
  memcpy(&word, &value, sizeof(word));
  return word;
}
__device__ inline uint32_t word_of(int32_t value) { return static_cast<uint32_t>(value); }
__device__ inline uint32_t word_of(uint32_t value) { return value; }
__device__ inline uint32_t word_of(bool value) { return value ? 1 : 0; }

/// A NaN if either is one.
__device__ inline float maximum_of(float a, float b) { return a > b || std::isnan(a) ? a : b; }
__device__ inline float minimum_of(float a, float b) { return a < b || std::isnan(a) ? a : b; }

__device__ inline int32_t saturated(float x) {
  if (std::isnan(x)) return 0;
  return x >= 0x1p31F ? INT32_MAX : static_cast<int32_t>(std::fmax(x, -0x1p31F));
}

__device__ inline int32_t floor_quotient(int32_t dividend, int32_t divisor) {
  if (divisor == 0) return 0;
  // The least integer over −1 overflows.
  if (divisor == -1) return static_cast<int32_t>(0U - static_cast<uint32_t>(dividend));
  const bool rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return (dividend / divisor) - (rounded_up ? 1 : 0);
}

/// Calls `run(the instruction as a function of two floats)`. A function of one ignores the second.
template <typename Run>
__device__ __forceinline__ void with_float_function(const RegisterInstruction& instruction, Run run) {
  using Op = ops::ScalarOp;
  switch (instruction.op) {
    case Op::neg: return run([](float x, float) { return -x; });
    case Op::abs: return run([](float x, float) { return std::fabs(x); });
    case Op::sign: return run([](float x, float) { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case Op::floor: return run([](float x, float) { return std::floor(x); });
    case Op::exp: return run([](float x, float) { return std::exp(x); });
    case Op::expm1: return run([](float x, float) { return std::expm1(x); });
    case Op::log: return run([](float x, float) { return std::log(x); });
    case Op::log1p: return run([](float x, float) { return std::log1p(x); });
    case Op::sqrt: return run([](float x, float) { return std::sqrt(x); });
    case Op::rsqrt: return run([](float x, float) { return 1 / std::sqrt(x); });
    case Op::tanh: return run([](float x, float) { return std::tanh(x); });
    case Op::sigmoid: return run([](float x, float) { return 1 / (1 + std::exp(-x)); });
    case Op::erf: return run([](float x, float) { return std::erf(x); });
    case Op::erfc: return run([](float x, float) { return std::erfc(x); });
    case Op::lgamma: return run([](float x, float) { return std::lgamma(x); });
    case Op::sin: return run([](float x, float) { return std::sin(x); });
    case Op::cos: return run([](float x, float) { return std::cos(x); });
    case Op::round_to_bf16: return run([](float x, float) { return to_float(to_bf16(x)); });
    case Op::pow: return run([](float a, float b) { return std::pow(a, b); });
    case Op::atan2: return run([](float a, float b) { return std::atan2(a, b); });
    case Op::fmod: return run([](float a, float b) { return std::fmod(a, b); });
    case Op::add: return run([](float a, float b) { return a + b; });
    case Op::sub: return run([](float a, float b) { return a - b; });
    case Op::mul: return run([](float a, float b) { return a * b; });
    case Op::div: return run([](float a, float b) { return a / b; });
    case Op::minimum: return run([](float a, float b) { return minimum_of(a, b); });
    case Op::maximum: return run([](float a, float b) { return maximum_of(a, b); });
    case Op::equal: return run([](float a, float b) { return a == b; });
    case Op::not_equal: return run([](float a, float b) { return a != b; });
    case Op::less: return run([](float a, float b) { return a < b; });
    case Op::less_equal: return run([](float a, float b) { return a <= b; });
    default:  // A cast.
      if (instruction.dtype == DType::i32) return run([](float x, float) { return saturated(x); });
      if (instruction.dtype == DType::boolean) return run([](float x, float) { return x != 0; });
      return run([](float x, float) { return x; });
  }
}

/// Likewise for integers. What must wrap is computed without a sign.
template <typename Run>
__device__ __forceinline__ void with_integer_function(const RegisterInstruction& instruction, Run run) {
  using Op = ops::ScalarOp;
  switch (instruction.op) {
    case Op::bitwise_and: return run([](uint32_t a, uint32_t b) { return a & b; });
    case Op::add: return run([](uint32_t a, uint32_t b) { return a + b; });
    case Op::sub: return run([](uint32_t a, uint32_t b) { return a - b; });
    case Op::mul: return run([](uint32_t a, uint32_t b) { return a * b; });
    case Op::div: return run([](int32_t a, int32_t b) { return floor_quotient(a, b); });
    case Op::minimum: return run([](int32_t a, int32_t b) { return a < b ? a : b; });
    case Op::maximum: return run([](int32_t a, int32_t b) { return a > b ? a : b; });
    case Op::equal: return run([](int32_t a, int32_t b) { return a == b; });
    case Op::not_equal: return run([](int32_t a, int32_t b) { return a != b; });
    case Op::less: return run([](int32_t a, int32_t b) { return a < b; });
    case Op::less_equal: return run([](int32_t a, int32_t b) { return a <= b; });
    default:  // A cast.
      if (instruction.dtype == DType::f32) return run([](int32_t x, int32_t) { return static_cast<float>(x); });
      if (instruction.dtype == DType::boolean) return run([](int32_t x, int32_t) { return x != 0; });
      return run([](int32_t x, int32_t) { return x; });
  }
}

}  // namespace lockstep::cuda
