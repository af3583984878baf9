#include "lockstep/ops/math/activations.hpp"

#include <cmath>

#include "lockstep/ops/math/custom_gradient.hpp"
#include "lockstep/ops/pointwise.hpp"

namespace lockstep::ops::activations {
namespace {

// The share of its largest slope below which a unit counts as dead, and the x at which e⁻ˣ falls to that.
constexpr double dead_slope = 1.0 / 5000;
constexpr double dead_exponent = 8.5;

ActivationFunction fused(LiveRange live, PointwiseFunction function) {
  return {live, [=](Tensor x) { return call(Pointwise(function), {cast(x, DType::f32)}); }};
}

LiveRange live_above(double least) { return {.above = static_cast<float>(least)}; }

}  // namespace

ActivationFunction relu() { return {{.above = 0}, ops::relu}; }
ActivationFunction gelu() { return fused({.above = -4.5}, PointwiseFunction::gelu); }
ActivationFunction gelu_tanh() { return fused({.above = -4.5}, PointwiseFunction::gelu_tanh); }
ActivationFunction tanh() { return fused({.above = -5, .below = 5}, PointwiseFunction::tanh); }
ActivationFunction sigmoid() { return fused({.above = -10, .below = 10}, PointwiseFunction::sigmoid); }

ActivationFunction silu() {
  return {{.above = -11}, [](Tensor x) { return x * ops::sigmoid(x); }};
}

ActivationFunction mish() {
  return {{.above = -11}, [](Tensor x) { return x * ops::tanh(softplus(1, 20).apply(x)); }};
}

ActivationFunction leaky_relu(double slope) {
  return {std::abs(slope) < dead_slope ? live_above(0) : LiveRange(),
          [=](Tensor x) { return where(x > 0, x, x * slope); }};
}

ActivationFunction elu(double alpha, double scale, double input_scale) {
  return {input_scale > 0 ? live_above(-dead_exponent / input_scale) : LiveRange(), [=](Tensor x) {
            // An overflow on the side not taken would make the gradient NaN.
            const Tensor below = expm1(where(x > 0, 0, x * input_scale)) * (alpha * scale);
            return where(x > 0, x * scale, below);
          }};
}

ActivationFunction softplus(double beta, double threshold) {
  return {beta > 0 ? live_above(-dead_exponent / beta) : LiveRange(), [=](Tensor x) {
            const Tensor y = where(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
            return with_slope(
                y, x, [=](Tensor at, Tensor) { return where(at * beta > threshold, 1, ops::sigmoid(at * beta)); });
          }};
}

// Unlike `clamp`, it passes no gradient on a bound.
ActivationFunction hardtanh(double min, double max) {
  return {{.above = static_cast<float>(min), .below = static_cast<float>(max)},
          [=](Tensor x) { return where(x >= max, max, where(x <= min, min, x)); }};
}

ActivationFunction hardsigmoid() {
  return {{.above = -3, .below = 3}, [](Tensor x) { return (hardtanh(-3, 3).apply(x) + 3) / 6; }};
}

ActivationFunction hardswish() {
  return {{.above = -3}, [](Tensor x) { return x * hardsigmoid().apply(x); }};
}

ActivationFunction threshold(double limit, double value) {
  return {live_above(limit), [=](Tensor x) { return where(x <= limit, value, x); }};
}

}  // namespace lockstep::ops::activations
