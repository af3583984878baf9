#include "backends/cuda/call.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/kernels.hpp"
#include "lockstep/ops/random.hpp"

namespace lockstep::cuda {
namespace {

struct UniformProblem {
  int64_t count;
  int64_t width;
  uint64_t op;
};

__global__ void draw_uniform(UniformProblem problem, const uint64_t* keys, float* values) {
  for (int64_t i = grid_thread(); i < problem.count; i += grid_threads()) {
    const uint64_t key = random_bits(keys[i / problem.width], problem.op);
    values[i] = ops::uniform_element(key, static_cast<uint32_t>(i % problem.width));
  }
}

}  // namespace

Kernel prepare_uniform(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Uniform>();
  const UniformProblem problem{.count = request.outputs[0].elements(), .width = op.width, .op = op.op};
  return with_launch({}, [problem](const Call& call) {
    launch(draw_uniform, blocks_for(problem.count), call.stream, problem, call.input<uint64_t>(0), call.output(0));
  });
}

}  // namespace lockstep::cuda
