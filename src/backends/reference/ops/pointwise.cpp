#include "lockstep/ops/pointwise.hpp"

#include <cmath>
#include <numbers>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

constexpr double sqrt_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double normal_density(double x) { return sqrt_2_over_pi / 2 * std::exp(-x * x / 2); }

// The approximation of the normal distribution by tanh.
double tanh_cdf(double x) { return (1 + std::tanh(sqrt_2_over_pi * (x + (gelu_cubic * x * x * x)))) / 2; }
double tanh_density(double x) {
  return 2 * tanh_cdf(x) * (1 - tanh_cdf(x)) * sqrt_2_over_pi * (1 + (3 * gelu_cubic * x * x));
}

double apply(ops::PointwiseFunction function, double value, double operand) {
  using enum ops::PointwiseFunction;
  switch (function) {
    case relu: return value < 0 ? 0 : value;
    case gelu: return value * normal_cdf(value);
    case gelu_tanh: return value * tanh_cdf(value);
    case tanh: return std::tanh(value);
    case sigmoid: return 1 / (1 + std::exp(-value));
    case add: return value + operand;
    case relu_gradient: return operand <= 0 ? 0 : value;
    case gelu_gradient: return value * (normal_cdf(operand) + (operand * normal_density(operand)));
    case gelu_tanh_gradient: return value * (tanh_cdf(operand) + (operand * tanh_density(operand)));
    case tanh_gradient: return value * (1 - (operand * operand));
    case sigmoid_gradient: return value * operand * (1 - operand);
  }
  fail(ExitCode::bug, "a bug in lockstep: there is no pointwise function {}", static_cast<int>(function));
}

}  // namespace

Kernel prepare_pointwise(const KernelRequest& request) {
  const int64_t count = request.inputs[0].elements();
  return {.may_overwrite_input = true,
          .launch = [count, chain = request.op_as<ops::Pointwise>().chain](Stream&, const KernelArguments& arguments) {
            for (int64_t i = 0; i < count; ++i) {
              float value = arguments.input(0)[i];
              size_t next_input = 1;
              for (const ops::PointwiseFunction function : chain) {
                const float operand = ops::takes_operand(function) ? arguments.input(next_input++)[i] : 0;
                // Rounded at each link, so that joining a chain changes no bit.
                value = static_cast<float>(apply(function, value, operand));
              }
              arguments.output(0)[i] = value;
            }
          }};
}

}  // namespace lockstep::reference
