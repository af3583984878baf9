#include "backends/cuda/call.hpp"
#include "backends/cuda/common/functions.cuh"
#include "backends/cuda/common/runs.cuh"
#include "backends/cuda/kernels.hpp"

namespace lockstep::cuda {
namespace {

__global__ void apply_gates(int64_t count, Values gates, Values ups, Results y) {
  for_each_run(count, [&]<int Count>(const Run<Count>& run) {
    const auto fetched_gate = run.fetch(gates);
    Floats<Count> product = run.load(ups);
    const Floats<Count> gate = fetched_gate.unpack();
    for (int lane = 0; lane < Count; ++lane) product[lane] *= gate[lane] * logistic(gate[lane]);
    run.store(y, product);
  });
}

__global__ void differentiate_gates(int64_t count, Values dy, Values gates, Values ups, Results dgates, Results dups) {
  for_each_run(count, [&]<int Count>(const Run<Count>& run) {
    const auto fetched_gate = run.fetch(gates);
    const auto fetched_up = run.fetch(ups);
    Floats<Count> dup = run.load(dy);
    const Floats<Count> gate = fetched_gate.unpack();
    Floats<Count> dgate = fetched_up.unpack();
    for (int lane = 0; lane < Count; ++lane) {
      const float open = logistic(gate[lane]);
      const float silu = gate[lane] * open;
      dgate[lane] *= dup[lane] * (open + (silu * (1 - open)));
      dup[lane] *= silu;
    }
    run.store(dgates, dgate);
    run.store(dups, dup);
  });
}

/// It takes its inputs as they are. Products read its results.
Kernel between_products(const KernelRequest& request) {
  return {.input_precisions = request.input_precisions,
          .output_precisions = std::vector(request.outputs.size(), request.precision),
          .may_overwrite_input = true};
}

}  // namespace

Kernel prepare_swiglu(const KernelRequest& request, Context& /*context*/) {
  return with_launch(between_products(request), [count = request.inputs[0].elements()](const Call& call) {
    launch(apply_gates, blocks_for_wides(count), call.stream, count, call.values(0), call.values(1), call.results(0));
  });
}

Kernel prepare_swiglu_gradient(const KernelRequest& request, Context& /*context*/) {
  return with_launch(between_products(request), [count = request.inputs[0].elements()](const Call& call) {
    launch(differentiate_gates, blocks_for_wides(count), call.stream, count, call.values(0), call.values(1),
           call.values(2), call.results(0), call.results(1));
  });
}

}  // namespace lockstep::cuda
