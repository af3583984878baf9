#include "lockstep/core/step_report.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::reference {

Kernel prepare_add_changes(const KernelRequest& request) {
  return {.launch = [count = request.inputs[1].elements()](Stream&, const KernelArguments& arguments) {
    if (arguments.input<ops::StepState>(0)->outcome != static_cast<double>(StepOutcome::applied)) return;
    for (int64_t i = 0; i < count; ++i) arguments.output(0)[i] += arguments.input(1)[i];
  }};
}

}  // namespace lockstep::reference
