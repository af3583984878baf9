#include "lockstep/ops/embedding.hpp"

#include <algorithm>
#include <limits>

#include "backends/reference/sums.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::reference {
namespace {

float element_or_nan(const float* table, const Shape& shape, int64_t row, int64_t column) {
  return row >= 0 && row < shape[0] ? table[(row * shape[1]) + column] : std::numeric_limits<float>::quiet_NaN();
}

}  // namespace

Kernel prepare_embedding(const KernelRequest& request) {
  const Shape& table = request.inputs[1].shape;
  const int64_t count = request.outputs[0].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    for (int64_t i = 0; i < count; ++i) {
      const int32_t id = arguments.input<int32_t>(0)[i / table[1]];
      arguments.output(0)[i] = element_or_nan(arguments.input(1), table, id, i % table[1]);
    }
  }};
}

Kernel prepare_embedding_gradient(const KernelRequest& request) {
  const auto& op = request.op_as<ops::EmbeddingGradient>();
  const int64_t width = request.outputs[0].shape[1];
  const int64_t count = request.inputs[0].elements();
  // In floats, since the op fixes the order of its sums.
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    if (!op.accumulates) std::fill_n(arguments.output(0), op.rows * width, 0.0F);
    for (int64_t i = 0; i < count; ++i) {
      const int32_t id = arguments.input<int32_t>(1)[i / width];
      if (id >= 0 && id < op.rows) arguments.output(0)[(id * width) + (i % width)] += arguments.input(0)[i];
    }
  }};
}

Kernel prepare_position_embedding(const KernelRequest& request) {
  const Shape& table = request.inputs[1].shape;
  const int64_t tokens = request.inputs[0].shape[1];
  const int64_t count = request.inputs[0].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const int64_t first = arguments.inputs.size() > 2 ? *arguments.input<int32_t>(2) : 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = first + (i / table[1] % tokens);
      arguments.output(0)[i] =
          arguments.input(0)[i] + element_or_nan(arguments.input(1), table, position, i % table[1]);
    }
  }};
}

Kernel prepare_position_embedding_gradient(const KernelRequest& request) {
  const int64_t count = request.inputs[0].elements();
  const int64_t per_sample = count / request.inputs[0].shape[0];
  return summing_kernel(request, [=](const KernelArguments& arguments, std::span<double> dweight) {
    for (int64_t i = 0; i < count; ++i) dweight[i % per_sample] += arguments.input(0)[i];
  });
}

}  // namespace lockstep::reference
