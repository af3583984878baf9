#include "lockstep/ops/decide.hpp"

#include "lockstep/device/kernel.hpp"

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

}  // namespace lockstep::cpu
