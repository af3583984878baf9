#include "backends/cpu/threads.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/step_records.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/step/add_changes.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

Kernel prepare_add_changes(const KernelRequest& request) {
  return {.launch = [count = request.inputs[1].elements()](Stream&, const KernelArguments& arguments) {
    if (arguments.input<ops::StepState>(0)->outcome != static_cast<double>(StepOutcome::applied)) return;
    parallel_for(count, chunk_elements, [&](int64_t begin, int64_t end) {
      const float* changes = arguments.input(1) + begin;
      float* weights = arguments.output(0) + begin;
      for_each_vector(end - begin, [&](int64_t i, auto reach) {
        reach.store(reach.load(weights + i) + reach.load(changes + i), weights + i);
      });
    });
  }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_add_changes, KernelRequest)
}  // namespace lockstep::cpu
#endif
