#include "lockstep/ops/dropout.hpp"

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/dropout.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/dropout-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Elements of one sample that lie side by side: all of them, or in channels-last one pixel's.
struct Run {
  uint64_t mask_key;
  int64_t first_index;  ///< In row-major order, which the mask is keyed by.
  int64_t index_step;
  int64_t count;
};

void drop(const ops::Dropout& op, Run run, const float* x, float* y) {
  const DropoutMask mask(op, run.mask_key, run.index_step);
  for_each_vector(run.count, [=](int64_t i, auto reach) {
    reach.store(reach.load(x + i) * mask.factors(run.first_index + (i * run.index_step)), y + i);
  });
}

}  // namespace

Kernel prepare_dropout(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Dropout>();
  const Shape& shape = request.inputs[0].shape;
  const Layout layout = request.input_layouts[0];
  const int64_t runs_per_sample = layout == Layout::channels_last ? shape[2] * shape[3] : 1;
  const int64_t runs = shape[0] * runs_per_sample;
  const int64_t width = element_count(shape) / runs;
  return {.input_layouts = {layout},
          .output_layouts = {layout},
          .may_overwrite_input = true,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            parallel_for_each(runs, width, [&](int64_t index) {
              const Run run{.mask_key = random_bits(arguments.input<uint64_t>(1)[index / runs_per_sample], op.layer),
                            .first_index = index % runs_per_sample,
                            .index_step = runs_per_sample,
                            .count = width};
              drop(op, run, arguments.input(0) + (index * width), arguments.output(0) + (index * width));
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_dropout, KernelRequest)
}  // namespace lockstep::cpu
#endif
