#include "backends/cpu/ops/readers.hpp"
#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/swiglu.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/simd/functions-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

void apply_gates(Elements gates, Elements ups, Elements y, int64_t begin, int64_t end) {
  for_each_vector(end - begin, [=](int64_t i, auto reach) {
    const Vector gate = load(reach, gates, begin + i);
    store(reach, gate * sigmoid_of(gate) * load(reach, ups, begin + i), y, begin + i);
  });
}

struct GateGradients {
  Elements dy;
  Elements gates;
  Elements ups;
  Elements dgates;
  Elements dups;
};

void differentiate_gates(GateGradients tensors, int64_t begin, int64_t end) {
  for_each_vector(end - begin, [=](int64_t i, auto reach) {
    const Vector dy = load(reach, tensors.dy, begin + i);
    const Vector gate = load(reach, tensors.gates, begin + i);
    const Vector open = sigmoid_of(gate);
    const Vector silu = gate * open;
    const Vector slope = hn::MulAdd(silu, splat(1) - open, open);
    store(reach, dy * load(reach, tensors.ups, begin + i) * slope, tensors.dgates, begin + i);
    store(reach, dy * silu, tensors.dups, begin + i);
  });
}

}  // namespace

Kernel prepare_swiglu(const KernelRequest& request) {
  const int64_t count = request.inputs[0].elements();
  const Input gate(request, 0);
  const Input up(request, 1);
  const Precision result = precision_for_readers(request);
  return {.input_precisions = {gate.precision, up.precision},
          .output_precisions = {result},
          .may_overwrite_input = true,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            parallel_for(count, chunk_elements, [&](int64_t begin, int64_t end) {
              apply_gates(gate.in(arguments), up.in(arguments), {arguments.outputs[0], result}, begin, end);
            });
          }};
}

Kernel prepare_swiglu_gradient(const KernelRequest& request) {
  const int64_t count = request.inputs[0].elements();
  const Input dy(request, 0);
  const Input gate(request, 1);
  const Input up(request, 2);
  const Precision result = precision_for_readers(request);
  return {.input_precisions = {dy.precision, gate.precision, up.precision},
          .output_precisions = {result, result},
          .may_overwrite_input = true,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            const GateGradients tensors{.dy = dy.in(arguments),
                                        .gates = gate.in(arguments),
                                        .ups = up.in(arguments),
                                        .dgates = {arguments.outputs[0], result},
                                        .dups = {arguments.outputs[1], result}};
            parallel_for(count, chunk_elements,
                         [&](int64_t begin, int64_t end) { differentiate_gates(tensors, begin, end); });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_swiglu, KernelRequest)
LOCKSTEP_DISPATCH(prepare_swiglu_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
