#include "lockstep/ops/decide.hpp"

#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/decide_descents.hpp"

namespace lockstep::cpu {

Kernel prepare_decide(const KernelRequest& request) {
  const ops::DecisionInputs counts{.slots = request.inputs[1].shape[0], .tensors = request.inputs[2].shape[0]};
  return {.launch = [counts, rule = request.op_as<ops::Decide>().rule](Stream&, const KernelArguments& arguments) {
    ops::DecisionInputs inputs = counts;
    inputs.control = arguments.input<ops::StepControl>(0);
    inputs.loss_sums = arguments.input<ops::LossSums>(1);
    inputs.squares = arguments.input<double>(2);
    if (arguments.inputs.size() > 4) inputs.ranges = arguments.input<ops::FixedPointRange>(4);
    ops::decide(rule, inputs, *arguments.output<ops::StepState>(0));
  }};
}

Kernel prepare_decide_descents(const KernelRequest& request) {
  const ops::DescentDecision decision(request.op_as<ops::DecideDescents>(), request.inputs);
  return {.launch = [=](Stream&, const KernelArguments& arguments) { ops::decide_descents(decision.at(arguments)); }};
}

}  // namespace lockstep::cpu
