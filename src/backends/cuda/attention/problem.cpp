#include "backends/cuda/attention/problem.hpp"

#include <utility>
#include <vector>

namespace lockstep::cuda {

Kernel attention_kernel(const KernelRequest& request, const AttentionProblem& problem, Precision precision) {
  const bool is_gradient = request.op->as<ops::AttentionGradient>() != nullptr;
  Kernel kernel{.input_precisions = std::vector(problem.qkv_input, Precision::fp32),
                .output_precisions = std::vector(is_gradient ? problem.tensors : 1, precision)};
  kernel.input_precisions.resize(problem.qkv_input + problem.tensors, precision);
  if (!problem.packed) return kernel;

  std::vector<size_t> bytes;
  for (const TensorType& output : request.outputs) {
    const bool is_bf16 = kernel.output_precision(bytes.size()) == Precision::bf16;
    bytes.push_back(output.elements() * (is_bf16 ? sizeof(Bf16) : sizeof(float)));
  }
  return with_launch(std::move(kernel), [bytes](const Call& call) {
    for (size_t i = 0; i < bytes.size(); ++i) call.queue.zero(call.output<void>(i), bytes[i]);
  });
}

}  // namespace lockstep::cuda
