#include "lockstep/ops/edges.hpp"

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/edges.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/rows-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

Kernel prepare_edge_scores(const KernelRequest& request) {
  const int64_t edges = request.inputs[1].shape[0];
  const int64_t ends = request.inputs[1].shape[1];
  const int64_t width = request.inputs[1].shape[2];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for_each(edges, ends * width, [&](int64_t edge) {
      const float* source = arguments.input(0) + (edge * width);
      for (int64_t end = edge * ends; end < (edge + 1) * ends; ++end) {
        arguments.output(0)[end] = dot(source, arguments.input(1) + (end * width), width);
      }
    });
  }};
}

Kernel prepare_edge_scores_gradient(const KernelRequest& request) {
  const Shape& shape = request.inputs[2].shape;
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    const int64_t ends = shape[1];
    const int64_t width = shape[2];
    parallel_for_each(shape[0], ends * width, [&](int64_t edge) {
      for_each_vector(width, [&](int64_t i, auto reach) {
        const Vector source = reach.load(arguments.input(1) + (edge * width) + i);
        Vector dsource = zeros();
        for (int64_t end = edge * ends; end < (edge + 1) * ends; ++end) {
          const Vector dy = splat(arguments.input(0)[end]);
          dsource = hn::MulAdd(dy, reach.load(arguments.input(2) + (end * width) + i), dsource);
          reach.store(dy * source, arguments.output(1) + (end * width) + i);
        }
        reach.store(dsource, arguments.output(0) + (edge * width) + i);
      });
    });
  }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_edge_scores, KernelRequest)
LOCKSTEP_DISPATCH(prepare_edge_scores_gradient, KernelRequest)
}  // namespace lockstep::cpu
#endif
