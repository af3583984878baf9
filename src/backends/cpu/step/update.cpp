#include "lockstep/ops/update.hpp"

#include <atomic>
#include <cmath>

#include "backends/cpu/threads.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/device/kernel.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/step/update.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Nothing here is fused or approximated, so every processor gets the same bits and replicas stay equal.

HWY_INLINE Vector factor(double value) { return splat(static_cast<float>(value)); }

// A stretch of the flat buffers. What the op lacks is null.
struct Slice {
  const float* gradients;
  float* weights;
  float* first_moments;
  float* second_moments;
  float* changes;
  int64_t count;
  double weight_decay;
};

// `change_of(i, reach, weights, gradients)` also moves the moments on.
template <typename ChangeOf>
ops::UpdateEffect update_slice(Slice slice, const ops::StepState& state, double coupled_decay, ChangeOf change_of) {
  const Vector scale = factor(state.gradient_scale);
  const Vector decay = factor(coupled_decay);
  Mask unchanged = hn::FirstN(Floats(), lanes);
  hn::Vec<Words> largest = hn::Zero(Words());
  for_each_vector(slice.count, [&](int64_t i, auto reach) {
    const Vector before = reach.load(slice.weights + i);
    Vector gradients = reach.load(slice.gradients + i) * scale;
    if (coupled_decay != 0) gradients += decay * before;
    const Vector change = reach.or_else(change_of(i, reach, before, gradients), 0);
    const Vector after = before + change;
    reach.store(after, slice.weights + i);
    if (slice.changes != nullptr) reach.store(change, slice.changes + i);
    unchanged = hn::And(unchanged, after == before);
    largest = hn::Max(largest, magnitude_bits(after));
  });
  return {.changed = hn::AllTrue(Floats(), unchanged) ? 0.0 : 1.0,
          .nonfinite = std::isfinite(largest_of(largest)) ? 0.0 : 1.0};
}

ops::UpdateEffect step_sgd(const ops::UpdateRule& rule, const ops::StepState& state, Slice slice) {
  const Vector rate = factor(-state.learning_rate);
  const Vector momentum = factor(rule.momentum);
  const bool nesterov = rule.nesterov;
  return update_slice(slice, state, slice.weight_decay, [=](int64_t i, auto reach, Vector /*w*/, Vector g) {
    if (slice.first_moments == nullptr) return rate * g;
    const Vector m = (momentum * reach.load(slice.first_moments + i)) + g;
    reach.store(m, slice.first_moments + i);
    return rate * (nesterov ? g + (momentum * m) : m);
  });
}

ops::UpdateEffect step_adam(const ops::UpdateRule& rule, const ops::StepState& state, Slice slice) {
  const bool decoupled = rule.optimizer == ops::Optimizer::adamw;
  const Vector shrink = factor(decoupled ? state.learning_rate * slice.weight_decay : 0);
  const Vector beta1 = factor(rule.beta1);
  const Vector beta2 = factor(rule.beta2);
  const Vector rest1 = factor(1 - rule.beta1);
  const Vector rest2 = factor(1 - rule.beta2);
  const Vector rate = factor(-state.learning_rate / state.first_correction);
  const Vector correction = factor(1 / std::sqrt(state.second_correction));
  const Vector eps = factor(rule.eps);
  return update_slice(slice, state, decoupled ? 0 : slice.weight_decay, [=](int64_t i, auto reach, Vector w, Vector g) {
    const Vector m = (beta1 * reach.load(slice.first_moments + i)) + (rest1 * g);
    const Vector v = (beta2 * reach.load(slice.second_moments + i)) + (rest2 * g * g);
    reach.store(m, slice.first_moments + i);
    reach.store(v, slice.second_moments + i);
    return (rate * (m / ((hn::Sqrt(v) * correction) + eps))) - (shrink * w);
  });
}

bool is_applied(const KernelArguments& arguments) {
  return arguments.input<ops::StepState>(0)->outcome == static_cast<double>(StepOutcome::applied);
}

ops::UpdateEffect update(const ops::Update& op, std::span<const ops::DecayRange> stretches,
                         const KernelArguments& arguments) {
  if (!is_applied(arguments)) return {};

  const ops::UpdateRule& rule = op.rule;
  const auto step = rule.optimizer == ops::Optimizer::sgd ? step_sgd : step_adam;
  std::atomic<double> changed = 0;
  std::atomic<double> nonfinite = 0;
  parallel_for(std::ssize(stretches), 1, [&](int64_t index, int64_t /*end*/) {
    const int64_t begin = stretches[index].elements.offset;
    const ops::UpdateEffect effect =
        step(rule, *arguments.input<ops::StepState>(0),
             {.gradients = arguments.input(1) + begin,
              .weights = arguments.output(1) + begin,
              .first_moments = rule.moments() > 0 ? arguments.output(2) + begin : nullptr,
              .second_moments = rule.moments() > 1 ? arguments.output(3) + begin : nullptr,
              .changes = op.leaves_changes ? arguments.output(2 + rule.moments()) + begin : nullptr,
              .count = stretches[index].elements.size,
              .weight_decay = stretches[index].weight_decay});
    if (effect.changed != 0) changed.store(1, std::memory_order_relaxed);
    if (effect.nonfinite != 0) nonfinite.store(1, std::memory_order_relaxed);
  });
  return {.changed = changed, .nonfinite = nonfinite};
}

}  // namespace

Kernel prepare_update(const KernelRequest& request) {
  const auto& op = request.op_as<ops::Update>();
  const std::vector<ops::DecayRange> stretches = op.stretches(request.inputs[1].elements(), chunk_elements);
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    *arguments.output<ops::UpdateEffect>(0) = update(op, stretches, arguments);
  }};
}

Kernel prepare_move_averages(const KernelRequest& request) {
  return {
      .launch = [averages = request.op_as<ops::MoveAverages>().averages](Stream&, const KernelArguments& arguments) {
        if (!is_applied(arguments)) return;
        float* values = arguments.output(0);
        for (const ops::Average& average : averages) {
          for (int64_t i = average.elements.offset; i < average.elements.offset + average.elements.size; ++i) {
            values[i] = ops::moved_average(average, i, arguments.input(1), values[i]);
          }
        }
      }};
}

Kernel prepare_scatter_rows(const KernelRequest& request) {
  const int64_t count = request.inputs[0].shape[0];
  const int64_t rows = request.inputs[2].shape[0];
  const int64_t width = request.inputs[2].shape[1];
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    parallel_for_each(count, width, [&](int64_t row) {
      const int64_t id = arguments.input<int32_t>(1)[row];
      if (id < 0 || id >= rows) return;
      const float* from = arguments.input(0) + (row * width);
      float* to = arguments.output(0) + (id * width);
      for_each_vector(width, [&](int64_t i, auto reach) { reach.store(reach.load(from + i), to + i); });
    });
  }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_update, KernelRequest)
LOCKSTEP_DISPATCH(prepare_move_averages, KernelRequest)
LOCKSTEP_DISPATCH(prepare_scatter_rows, KernelRequest)
}  // namespace lockstep::cpu
#endif
