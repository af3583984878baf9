#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/device/primitive_plans.hpp"

namespace lockstep::cpu {

Kernel prepare_matmul(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Matmul>();
  const ops::Matmul::Sizes sizes = op.sizes(request.inputs);
  const bool in_bf16 = request.precision == Precision::bf16;
  const Precision left = in_bf16 ? request.input_precisions[0] : Precision::fp32;
  const Precision right = in_bf16 ? request.input_precisions[1] : Precision::fp32;
  const Precision result = sizes.k <= Gemm::deepest_bf16_result ? precision_for_readers(request) : Precision::fp32;

  // Where there are enough matrices, each thread takes whole ones, and so no two copy the same factor.
  const int64_t shards = sizes.batch >= thread_count() ? thread_count() : 1;
  const int threads = shards > 1 ? 1 : thread_count();
  const ComputeScope planning(threads);
  const Gemm gemm = make_gemm(
      {.size = {sizes.m, sizes.k, sizes.n}, .left_transposed = op.transpose_a, .right_transposed = op.transpose_b},
      request.precision, result);
  const size_t shard_bytes = round_up(gemm.workspace_bytes, buffer_alignment);

  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for(shards, 1, [&](int64_t shard, int64_t) {
      const ComputeScope running(threads);
      for (int64_t i = sizes.batch * shard / shards; i < sizes.batch * (shard + 1) / shards; ++i) {
        gemm.run({.left = Elements{arguments.inputs[0], left}.from(i * sizes.m * sizes.k),
                  .right = Elements{arguments.inputs[1], right}.from(i * sizes.k * sizes.n),
                  .result = {.output = Elements{arguments.outputs[0], result}.from(i * sizes.m * sizes.n)}},
                 static_cast<std::byte*>(arguments.workspace) + (shard * shard_bytes));
      }
    });
  };
  return {.input_precisions = {left, right},
          .output_precisions = {result},
          .workspace_bytes = shards * shard_bytes,
          .launch = launch};
}

}  // namespace lockstep::cpu
