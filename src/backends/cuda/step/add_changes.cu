#include "backends/cuda/call.hpp"
#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/kernels.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::cuda {
namespace {

__global__ void add_changes(const ops::StepState* state, const float* changes, float* weights, int64_t count) {
  if (state->outcome != static_cast<double>(StepOutcome::applied)) return;
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) weights[i] += changes[i];
}

}  // namespace

Kernel prepare_add_changes(const KernelRequest& request, Context& /*context*/) {
  return with_launch({}, [count = request.inputs[1].elements()](const Call& call) {
    launch(add_changes, blocks_for(count), call.stream, call.input<ops::StepState>(0), call.input(1), call.output(0),
           count);
  });
}

}  // namespace lockstep::cuda
