#pragma once

// The pointwise functions. A pass over bf16 has some 40 instructions for each value before they, and not memory, set
// its pace. So these take the GPU's own exp2 and reciprocal, each within 2 ulp.

#include <cmath>
#include <numbers>

#include "backends/cuda/common/wide.cuh"
#include "lockstep/ops/pointwise.hpp"

namespace lockstep::cuda {

inline constexpr float sqrt_half = std::numbers::sqrt2_v<float> / 2;
inline constexpr float sqrt_2_over_pi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
inline constexpr float gelu_cubic = 0.044715F;

__device__ inline float quick_exp(float x) { return std::exp2(x * std::numbers::log2e_v<float>); }
__device__ inline float logistic(float x) { return __fdividef(1, 1 + quick_exp(-x)); }
__device__ inline float normal_cdf(float x) { return (1 + std::erf(x * sqrt_half)) / 2; }
__device__ inline float normal_density(float x) { return sqrt_2_over_pi / 2 * quick_exp(-x * x / 2); }

/// GELU's approximation (1 + tanh u) / 2 is the logistic function of this, 2u. That keeps its precision where it is
/// small.
__device__ inline float gelu_logit(float x) {
  return x * ((2 * sqrt_2_over_pi) + (2 * sqrt_2_over_pi * gelu_cubic * x * x));
}

__device__ inline float gelu_tanh_slope(float x) {
  // The greater of cdf and 1 − cdf, and the lesser. A subtraction would magnify the reciprocal's error.
  const float odds = quick_exp(-std::fabs(gelu_logit(x)));
  const float greater = __fdividef(1, 1 + odds);
  const float lesser = odds * greater;
  // In this order, a saturated x gives 0 before its square can overflow.
  const float edge = 2 * sqrt_2_over_pi * greater * lesser * x;
  return (x < 0 ? lesser : greater) + edge + (edge * x * x * (3 * gelu_cubic));
}

/// One branch serves all lanes, and none is left where `function` is a constant.
template <int Count>
__device__ __forceinline__ void apply(ops::PointwiseFunction function, Floats<Count>& values,
                                      const Floats<Count>& operands) {
  using Function = ops::PointwiseFunction;
  const auto each = [&](auto of) {
    for (int lane = 0; lane < Count; ++lane) values[lane] = of(values[lane], operands[lane]);
  };
  switch (function) {
    case Function::relu: return each([](float x, float) { return x < 0 ? 0 : x; });
    case Function::gelu: return each([](float x, float) { return x * normal_cdf(x); });
    case Function::gelu_tanh: return each([](float x, float) { return x * logistic(gelu_logit(x)); });
    case Function::tanh: return each([](float x, float) { return std::tanh(x); });
    case Function::sigmoid: return each([](float x, float) { return logistic(x); });
    case Function::add: return each([](float x, float term) { return x + term; });
    case Function::relu_gradient: return each([](float dy, float y) { return y <= 0 ? 0 : dy; });
    case Function::gelu_gradient:
      return each([](float dy, float x) { return dy * (normal_cdf(x) + (x * normal_density(x))); });
    case Function::gelu_tanh_gradient: return each([](float dy, float x) { return dy * gelu_tanh_slope(x); });
    case Function::tanh_gradient: return each([](float dy, float y) { return dy * (1 - (y * y)); });
    case Function::sigmoid_gradient: return each([](float dy, float y) { return dy * y * (1 - y); });
  }
}

}  // namespace lockstep::cuda
