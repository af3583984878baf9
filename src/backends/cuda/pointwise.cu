#include "lockstep/ops/pointwise.hpp"

#include <cmath>
#include <numbers>

#include "backends/cuda/kernels.hpp"
#include "backends/cuda/quad.cuh"
#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

using Function = ops::PointwiseFunction;

constexpr float sqrt_half = std::numbers::sqrt2_v<float> / 2;
constexpr float sqrt_2_over_pi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
constexpr float gelu_cubic = 0.044715F;

__device__ float logistic(float x) { return 1 / (1 + std::exp(-x)); }
__device__ float normal_cdf(float x) { return std::erfc(-x * sqrt_half) / 2; }
__device__ float normal_density(float x) { return sqrt_2_over_pi / 2 * std::exp(-x * x / 2); }

// GELU's approximation (1 + tanh u) / 2, as a logistic function, which keeps its precision where it is small.
__device__ float tanh_cdf(float x) { return logistic(2 * sqrt_2_over_pi * (x + (gelu_cubic * x * x * x))); }

__device__ float gelu_tanh_slope(float x) {
  const float cdf = tanh_cdf(x);
  // In this order, a saturated x gives 0 before its square can overflow.
  const float edge = 2 * sqrt_2_over_pi * cdf * (1 - cdf) * x;
  return cdf + edge + (edge * x * x * 3 * gelu_cubic);
}

__device__ float apply(Function function, float value, float operand) {
  switch (function) {
    case Function::relu: return value < 0 ? 0 : value;
    case Function::gelu: return value * normal_cdf(value);
    case Function::gelu_tanh: return value * tanh_cdf(value);
    case Function::tanh: return std::tanh(value);
    case Function::sigmoid: return logistic(value);
    case Function::add: return value + operand;
    case Function::relu_gradient: return operand <= 0 ? 0 : value;
    case Function::gelu_gradient: return value * (normal_cdf(operand) + (operand * normal_density(operand)));
    case Function::gelu_tanh_gradient: return value * gelu_tanh_slope(operand);
    case Function::tanh_gradient: return value * (1 - (operand * operand));
    case Function::sigmoid_gradient: return value * operand * (1 - operand);
  }
  return NAN;
}

struct Link {
  Function function;
  const float* operand;  ///< Null if the function takes none.
};

struct Chain {
  Link links[ops::Pointwise::max_chain];
  int length;
};

// All threads take the same branches, and memory is what limits, so one kernel serves every chain.
// Without `__grid_constant__`, each thread would copy the chain to its local memory in order to index it.
__global__ void apply_chain(const __grid_constant__ Chain chain, int64_t count, const float* x, float* y) {
  for_each_quad(count, [&](const Quad& quad) {
    Lanes<float> values = quad.load(x);
    for (int i = 0; i < chain.length; ++i) {
      const Link link = chain.links[i];
      const Lanes<float> operands = link.operand != nullptr ? quad.load(link.operand) : Lanes<float>{};
      for (int lane = 0; lane < quad_lanes; ++lane) values[lane] = apply(link.function, values[lane], operands[lane]);
    }
    quad.store(y, values);
  });
}

Chain bind_operands(const std::vector<Function>& functions, const KernelArguments& arguments) {
  Chain chain{};
  size_t next_input = 1;
  for (const Function function : functions) {
    chain.links[chain.length++] = {function, ops::takes_operand(function) ? arguments.input(next_input++) : nullptr};
  }
  return chain;
}

}  // namespace

Kernel prepare_pointwise(const KernelRequest& request, Context& /*context*/) {
  const std::vector<Function> functions = request.op_as<ops::Pointwise>().chain;
  const int64_t count = request.inputs[0].elements();
  // Only a convolution brings channels-last, and the neighbouring one will want it too.
  const Layout layout = *std::max_element(request.input_layouts.begin(), request.input_layouts.end());
  static_assert(Layout::channels_last > Layout::row_major);
  return {.input_layouts = std::vector(request.inputs.size(), layout),
          .output_layouts = {layout},
          .may_overwrite_input = true,
          .launch = [=](Stream& stream, const KernelArguments& arguments) {
            launch(apply_chain, blocks_for_quads(count), handle_of(stream), bind_operands(functions, arguments), count,
                   arguments.input(0), arguments.output(0));
          }};
}

}  // namespace lockstep::cuda
