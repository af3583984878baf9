#pragma once

// The activations of `torch.nn`, for layers and for exported models alike.

#include <functional>

#include "lockstep/ops/live_range.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

struct ActivationFunction {
  LiveRange live;
  std::function<Tensor(Tensor)> apply;
};

namespace activations {

// The kernel before one of these can apply it as its epilogue.
ActivationFunction relu();
ActivationFunction gelu();
ActivationFunction gelu_tanh();
ActivationFunction tanh();
ActivationFunction sigmoid();

ActivationFunction silu();
ActivationFunction mish();
ActivationFunction leaky_relu(double slope);
/// `scale` times x above 0, and times `alpha` (exp(`input_scale` x) − 1) below.
ActivationFunction elu(double alpha, double scale, double input_scale);
ActivationFunction softplus(double beta, double threshold);
ActivationFunction hardtanh(double min, double max);
ActivationFunction hardsigmoid();
ActivationFunction hardswish();
ActivationFunction threshold(double limit, double value);

}  // namespace activations
}  // namespace lockstep::ops
