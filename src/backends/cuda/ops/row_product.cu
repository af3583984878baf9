#include "backends/cuda/ops/row_product.hpp"

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/ops/epilogue.hpp"

namespace lockstep::cuda {
namespace {

template <Precision Stored>
__device__ float widened_half(uint32_t bits) {
  const auto half = static_cast<uint16_t>(bits);
  return Stored == Precision::bf16 ? to_float(Bf16{half}) : from_f16(half);
}

// A warp sums each output, and its lanes read neighbouring pairs of weights.
template <Precision Stored>
__global__ void multiply_row(int64_t outputs, int64_t pairs, const float* x, const uint32_t* weight, float* y) {
  for (int64_t output = Warp::index(); output < outputs; output += Warp::count()) {
    float sum = 0;
    for (int64_t i = Warp::member(); i < pairs; i += Warp::threads) {
      const uint32_t pair = weight[(output * pairs) + i];
      sum += (x[2 * i] * widened_half<Stored>(pair)) + (x[(2 * i) + 1] * widened_half<Stored>(pair >> 16U));
    }
    sum = Warp::reduce(sum, Sum());
    if (Warp::member() == 0) y[output] = sum;
  }
}

}  // namespace

std::optional<Kernel> try_row_product(const KernelRequest& request) {
  const int64_t outputs = request.inputs[1].shape[0];
  const int64_t inputs = request.inputs[1].shape[1];
  const bool is_one_row = request.inputs[0].elements() == inputs;
  if (!is_one_row || inputs % 2 != 0 || request.precision != Precision::fp32 || !request.narrow_weights.contains(1)) {
    return std::nullopt;
  }
  const Precision stored = request.stored_precision(1);
  const Kernel product = with_launch({.input_precisions = {Precision::fp32, stored}}, [=](const Call& call) {
    launch(stored == Precision::bf16 ? multiply_row<Precision::bf16> : multiply_row<Precision::fp16>,
           blocks_for(outputs * Warp::threads), call.stream, outputs, inputs / 2, call.input(0),
           call.input<uint32_t>(1), call.output(0));
  });
  return then_finish(product, request, {.outer = 1, .units = outputs, .inner = 1});
}

}  // namespace lockstep::cuda
