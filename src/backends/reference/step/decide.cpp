#include "lockstep/ops/decide.hpp"

#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/decide_descents.hpp"

namespace lockstep::reference {

Kernel prepare_decide(const KernelRequest& request) {
  const ops::DecisionRule rule = request.op_as<ops::Decide>().rule;
  const int64_t slots = request.inputs[1].bytes() / sizeof(ops::LossSums);
  const int64_t tensors = request.inputs[2].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const ops::DecisionInputs inputs{
        .control = arguments.input<ops::StepControl>(0),
        .loss_sums = arguments.input<ops::LossSums>(1),
        .slots = slots,
        .squares = arguments.input<double>(2),
        .tensors = tensors,
        .ranges = arguments.inputs.size() > 4 ? arguments.input<ops::FixedPointRange>(4) : nullptr};
    ops::decide(rule, inputs, *arguments.output<ops::StepState>(0));
  }};
}

Kernel prepare_decide_descents(const KernelRequest& request) {
  const ops::DescentDecision decision(request.op_as<ops::DecideDescents>(), request.inputs);
  return {.launch = [=](Stream&, const KernelArguments& arguments) { ops::decide_descents(decision.at(arguments)); }};
}

}  // namespace lockstep::reference
