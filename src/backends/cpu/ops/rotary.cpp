#include "lockstep/ops/nn/rotary.hpp"

#include "backends/cpu/ops/readers.hpp"
#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/rotary.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

struct Angles {
  const float* cosines;  ///< The sines follow them.
  int64_t count;
  float direction;
};

HWY_INLINE void turn_head(Elements x, Angles angles, Elements y) {
  for_each_vector(angles.count, [=](int64_t i, auto reach) {
    const Vector first = load(reach, x, i);
    const Vector second = load(reach, x, angles.count + i);
    const Vector cosine = reach.load(angles.cosines + i);
    const Vector sine = reach.load(angles.cosines + angles.count + i) * splat(angles.direction);
    store(reach, hn::NegMulAdd(second, sine, first * cosine), y, i);
    store(reach, hn::MulAdd(first, sine, second * cosine), y, angles.count + i);
  });
}

}  // namespace

Kernel prepare_rotary(const KernelRequest& request) {
  const float direction = request.op_as<ops::Rotary>().inverse ? -1 : 1;
  const int64_t width = request.inputs[0].shape.back();
  const int64_t head = request.inputs[1].shape.back();
  const int64_t tokens = request.inputs[0].elements() / width;
  const Input x(request, 0);
  const Precision result = precision_for_readers(request);
  return {.input_precisions = {x.precision},
          .output_precisions = {result},
          .may_overwrite_input = true,
          .launch = [=](Stream&, const KernelArguments& arguments) {
            const Elements y{arguments.outputs[0], result};
            parallel_for_each(tokens, width, [&](int64_t token) {
              const Angles angles{arguments.input(1) + (token * head), head / 2, direction};
              for (int64_t at = token * width; at < (token + 1) * width; at += head) {
                turn_head(x.in(arguments).from(at), angles, y.from(at));
              }
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_rotary, KernelRequest)
}  // namespace lockstep::cpu
#endif
