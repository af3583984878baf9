#include "lockstep/ops/decide.hpp"

#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/stream.hpp"
#include "lockstep/ops/decide_descents.hpp"

namespace lockstep::cuda {
namespace {

__global__ void decide_step(ops::DecisionRule rule, ops::DecisionInputs inputs, ops::StepState* state) {
  if (grid_thread() == 0) ops::decide(rule, inputs, *state);
}

__global__ void decide_each_descent(ops::DescentDecision decision) {
  if (grid_thread() == 0) ops::decide_descents(decision);
}

}  // namespace

Kernel prepare_decide(const KernelRequest& request, Context& /*context*/) {
  const ops::DecisionRule rule = request.op_as<ops::Decide>().rule;
  const auto slots = static_cast<int64_t>(request.inputs[1].bytes() / sizeof(ops::LossSums));
  const int64_t tensors = request.inputs[2].elements();
  const bool has_ranges = request.inputs.size() > 4;
  return {.launch = [=](Stream& stream, const KernelArguments& arguments) {
    const ops::DecisionInputs inputs{.control = arguments.input<ops::StepControl>(0),
                                     .loss_sums = arguments.input<ops::LossSums>(1),
                                     .slots = slots,
                                     .squares = arguments.input<double>(2),
                                     .tensors = tensors,
                                     .ranges = has_ranges ? arguments.input<ops::FixedPointRange>(4) : nullptr};
    launch(decide_step, 1, handle_of(stream), rule, inputs, arguments.output<ops::StepState>(0));
  }};
}

Kernel prepare_decide_descents(const KernelRequest& request, Context& /*context*/) {
  const ops::DescentDecision decision(request.op_as<ops::DecideDescents>(), request.inputs);
  return {.launch = [=](Stream& stream, const KernelArguments& arguments) {
    launch(decide_each_descent, 1, handle_of(stream), decision.at(arguments));
  }};
}

}  // namespace lockstep::cuda
