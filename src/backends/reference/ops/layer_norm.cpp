#include "lockstep/ops/layer_norm.hpp"

#include <cmath>
#include <numeric>

#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

double optional_element(const KernelArguments& arguments, size_t input, int64_t index, double otherwise) {
  return input < arguments.inputs.size() ? arguments.input(input)[index] : otherwise;
}

}  // namespace

Kernel prepare_layer_norm(const KernelRequest& request) {
  const double eps = request.op_as<ops::LayerNorm>().eps;
  const int64_t rows = request.outputs[1].elements();
  const int64_t width = request.inputs[0].shape.back();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::span x(arguments.input(0) + (row * width), width);
      const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width;
      double variance = 0;
      for (const float value : x) variance += (value - mean) * (value - mean) / width;
      const double inverse_deviation = 1 / std::sqrt(variance + eps);
      for (int64_t i = 0; i < width; ++i) {
        const double scaled = (x[i] - mean) * inverse_deviation * optional_element(arguments, 1, i, 1);
        arguments.output(0)[(row * width) + i] = static_cast<float>(scaled + optional_element(arguments, 2, i, 0));
      }
      arguments.output(1)[row] = static_cast<float>(mean);
      arguments.output(2)[row] = static_cast<float>(inverse_deviation);
    }
  }};
}

Kernel prepare_layer_norm_gradient(const KernelRequest& request) {
  const int64_t rows = request.inputs[2].elements();
  const int64_t width = request.inputs[0].shape.back();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const auto dy = [&](int64_t row, int64_t i) -> double { return arguments.input(0)[(row * width) + i]; };
    const auto dnormal = [&](int64_t row, int64_t i) { return dy(row, i) * optional_element(arguments, 4, i, 1); };
    const auto normal = [&](int64_t row, int64_t i) {
      const double x = arguments.input(1)[(row * width) + i];
      return (x - arguments.input(2)[row]) * arguments.input(3)[row];
    };
    for (int64_t row = 0; row < rows; ++row) {
      double through_mean = 0;
      double through_variance = 0;
      for (int64_t i = 0; i < width; ++i) {
        through_mean += dnormal(row, i) / width;
        through_variance += dnormal(row, i) * normal(row, i) / width;
      }
      for (int64_t i = 0; i < width; ++i) {
        const double centred = dnormal(row, i) - through_mean - (normal(row, i) * through_variance);
        arguments.output(0)[(row * width) + i] = static_cast<float>(centred * arguments.input(3)[row]);
      }
    }
    if (arguments.outputs.size() == 1) return;
    for (int64_t i = 0; i < width; ++i) {
      double dweight = 0;
      double dbias = 0;
      for (int64_t row = 0; row < rows; ++row) {
        dweight += dy(row, i) * normal(row, i);
        dbias += dy(row, i);
      }
      arguments.output(1)[i] = static_cast<float>(dweight);
      arguments.output(2)[i] = static_cast<float>(dbias);
    }
  }};
}

}  // namespace lockstep::reference
