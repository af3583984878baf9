#include "lockstep/ops/update.hpp"

#include <atomic>
#include <cmath>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/threads.hpp"
#include "lockstep/core/step_report.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/update.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Nothing here is fused or approximated, so every processor gets the same bits and replicas stay equal.

HWY_INLINE Vector factor(double value) { return splat(static_cast<float>(value)); }

// A run of the flat buffers.
struct Slice {
  const float* gradients;
  float* weights;
  float* first_moments;
  float* second_moments;
  int64_t count;
};

// `new_weights(i, reach, weights, gradients)` also moves the moments on.
template <typename NewWeights>
ops::UpdateEffect update_slice(Slice slice, const ops::StepState& state, double coupled_decay, NewWeights new_weights) {
  const Vector scale = factor(state.gradient_scale);
  const Vector decay = factor(coupled_decay);
  Mask unchanged = hn::FirstN(Floats(), lanes);
  hn::Vec<Words> largest = hn::Zero(Words());
  for_each_vector(slice.count, [&](int64_t i, auto reach) {
    const Vector before = reach.load(slice.weights + i);
    Vector gradients = reach.load(slice.gradients + i) * scale;
    if (coupled_decay != 0) gradients += decay * before;
    const Vector after = reach.or_else(new_weights(i, reach, before, gradients), 0);
    reach.store(after, slice.weights + i);
    unchanged = hn::And(unchanged, after == before);
    largest = hn::Max(largest, magnitude_bits(after));
  });
  return {.changed = hn::AllTrue(Floats(), unchanged) ? 0.0 : 1.0,
          .nonfinite = std::isfinite(largest_of(largest)) ? 0.0 : 1.0};
}

ops::UpdateEffect step_sgd(const ops::UpdateRule& rule, const ops::StepState& state, Slice slice) {
  const Vector rate = factor(state.learning_rate);
  const Vector momentum = factor(rule.momentum);
  const bool nesterov = rule.nesterov;
  return update_slice(slice, state, rule.weight_decay, [=](int64_t i, auto reach, Vector w, Vector g) {
    if (slice.first_moments == nullptr) return w - (rate * g);
    const Vector m = (momentum * reach.load(slice.first_moments + i)) + g;
    reach.store(m, slice.first_moments + i);
    return w - (rate * (nesterov ? g + (momentum * m) : m));
  });
}

ops::UpdateEffect step_adam(const ops::UpdateRule& rule, const ops::StepState& state, Slice slice) {
  const bool decoupled = rule.optimizer == ops::Optimizer::adamw;
  const Vector shrink = factor(decoupled ? 1 - (state.learning_rate * rule.weight_decay) : 1);
  const Vector beta1 = factor(rule.beta1);
  const Vector beta2 = factor(rule.beta2);
  const Vector rest1 = factor(1 - rule.beta1);
  const Vector rest2 = factor(1 - rule.beta2);
  const Vector rate = factor(state.learning_rate / state.first_correction);
  const Vector correction = factor(1 / std::sqrt(state.second_correction));
  const Vector eps = factor(rule.eps);
  return update_slice(slice, state, decoupled ? 0 : rule.weight_decay, [=](int64_t i, auto reach, Vector w, Vector g) {
    const Vector m = (beta1 * reach.load(slice.first_moments + i)) + (rest1 * g);
    const Vector v = (beta2 * reach.load(slice.second_moments + i)) + (rest2 * g * g);
    reach.store(m, slice.first_moments + i);
    reach.store(v, slice.second_moments + i);
    return (w * shrink) - (rate * (m / ((hn::Sqrt(v) * correction) + eps)));
  });
}

ops::UpdateEffect update(const ops::UpdateRule& rule, int64_t count, const KernelArguments& arguments) {
  const ops::StepState& state = *arguments.input<ops::StepState>(0);
  if (state.outcome != static_cast<double>(StepOutcome::applied)) return {};

  const auto step = rule.optimizer == ops::Optimizer::sgd ? step_sgd : step_adam;
  std::atomic<double> changed = 0;
  std::atomic<double> nonfinite = 0;
  parallel_for(count, chunk_elements, [&](int64_t begin, int64_t end) {
    const ops::UpdateEffect effect = step(rule, state,
                                          {.gradients = arguments.input(1) + begin,
                                           .weights = arguments.output(1) + begin,
                                           .first_moments = rule.moments() > 0 ? arguments.output(2) + begin : nullptr,
                                           .second_moments = rule.moments() > 1 ? arguments.output(3) + begin : nullptr,
                                           .count = end - begin});
    if (effect.changed != 0) changed.store(1, std::memory_order_relaxed);
    if (effect.nonfinite != 0) nonfinite.store(1, std::memory_order_relaxed);
  });
  return {.changed = changed, .nonfinite = nonfinite};
}

}  // namespace

Kernel prepare_update(const KernelRequest& request) {
  return {.launch = [rule = request.op_as<ops::Update>().rule, count = request.inputs[1].elements()](
                        Stream&, const KernelArguments& arguments) {
    *arguments.output<ops::UpdateEffect>(0) = update(rule, count, arguments);
  }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_update, KernelRequest)
}  // namespace lockstep::cpu
#endif
