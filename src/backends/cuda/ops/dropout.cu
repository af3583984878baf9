#include "lockstep/ops/dropout.hpp"

#include "backends/cuda/call.hpp"
#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

struct DropoutProblem {
  int64_t count;
  int64_t sample_size;
  uint64_t layer;
  uint32_t threshold;
  float scale;
};

__global__ void drop(DropoutProblem problem, Values x, const uint64_t* sample_keys, Results y) {
  for_each_quad(problem.count, [&](const Quad& quad) {
    Lanes<float> values = quad.load(x);
    int64_t sample = quad.first / problem.sample_size;
    int64_t index = quad.first % problem.sample_size;
    uint64_t mask_key = random_bits(sample_keys[sample], problem.layer);
    for (int lane = 0; lane < quad_lanes; ++lane, ++index) {
      if (index == problem.sample_size && quad.has(lane)) {
        index = 0;
        mask_key = random_bits(sample_keys[++sample], problem.layer);
      }
      values[lane] *= ops::dropout_keeps(mask_key, static_cast<uint32_t>(index), problem.threshold) ? problem.scale : 0;
    }
    quad.store(y, values);
  });
}

}  // namespace

Kernel prepare_dropout(const KernelRequest& request, Context& /*context*/) {
  const auto& op = request.op_as<ops::Dropout>();
  const TensorType& x = request.inputs[0];
  const DropoutProblem problem{.count = x.elements(),
                               .sample_size = x.elements() / x.shape[0],
                               .layer = op.layer,
                               .threshold = op.threshold(),
                               .scale = op.scale()};
  Kernel kernel = following_input(request, Layout::row_major);
  kernel.may_overwrite_input = true;
  return with_launch(std::move(kernel), [problem](const Call& call) {
    launch(drop, blocks_for_quads(problem.count), call.stream, problem, call.values(0), call.input<uint64_t>(1),
           call.results(0));
  });
}

}  // namespace lockstep::cuda
