#include "lockstep/ops/update.hpp"

#include <array>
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

bool is_applied(const KernelArguments& arguments) {
  return arguments.input<ops::StepState>(0)->outcome == static_cast<double>(StepOutcome::applied);
}

// One thread's piece of an update. What the op lacks is null.
struct UpdateChunk {
  const float* gradients;
  float* weights;
  float* changes;
  std::array<float*, 2> state;
  int64_t count;
  double gradient_scale;
  double lr;
  double weight_decay;
};

// `change_of(i, reach, weights, gradients)` also moves the state on.
template <typename ChangeOf>
ops::UpdateEffect update_chunk(UpdateChunk chunk, double coupled_decay, ChangeOf change_of) {
  const Vector scale = factor(chunk.gradient_scale);
  const Vector decay = factor(coupled_decay);
  Mask unchanged = hn::FirstN(Floats(), lanes);
  hn::Vec<Words> largest = hn::Zero(Words());
  for_each_vector(chunk.count, [&](int64_t i, auto reach) {
    const Vector before = reach.load(chunk.weights + i);
    Vector gradients = reach.load(chunk.gradients + i) * scale;
    if (coupled_decay != 0) gradients += decay * before;
    const Vector change = reach.or_else(change_of(i, reach, before, gradients), 0);
    const Vector after = before + change;
    reach.store(after, chunk.weights + i);
    if (chunk.changes != nullptr) reach.store(change, chunk.changes + i);
    unchanged = hn::And(unchanged, after == before);
    largest = hn::Max(largest, magnitude_bits(after));
  });
  return {.changed = hn::AllTrue(Floats(), unchanged) ? 0.0 : 1.0,
          .nonfinite = std::isfinite(largest_of(largest)) ? 0.0 : 1.0};
}

ops::UpdateEffect step_sgd(const ops::SgdOptions& sgd, UpdateChunk chunk) {
  const Vector rate = factor(-chunk.lr);
  const Vector momentum = factor(sgd.momentum);
  const bool nesterov = sgd.nesterov;
  float* const velocities = chunk.state[0];
  return update_chunk(chunk, chunk.weight_decay, [=](int64_t i, auto reach, Vector /*w*/, Vector g) {
    if (velocities == nullptr) return rate * g;
    const Vector m = (momentum * reach.load(velocities + i)) + g;
    reach.store(m, velocities + i);
    return rate * (nesterov ? g + (momentum * m) : m);
  });
}

ops::UpdateEffect step_adam(const ops::AdamOptions& adam, double step, UpdateChunk chunk) {
  const bool decoupled = adam.decoupled_weight_decay;
  const Vector shrink = factor(decoupled ? chunk.lr * chunk.weight_decay : 0);
  const Vector beta1 = factor(adam.beta1);
  const Vector beta2 = factor(adam.beta2);
  const Vector rest1 = factor(1 - adam.beta1);
  const Vector rest2 = factor(1 - adam.beta2);
  const Vector rate = factor(-chunk.lr / (1 - std::pow(adam.beta1, step)));
  const Vector correction = factor(1 / std::sqrt(1 - std::pow(adam.beta2, step)));
  const Vector eps = factor(adam.eps);
  float* const first_moments = chunk.state[0];
  float* const second_moments = chunk.state[1];
  return update_chunk(chunk, decoupled ? 0 : chunk.weight_decay, [=](int64_t i, auto reach, Vector w, Vector g) {
    const Vector m = (beta1 * reach.load(first_moments + i)) + (rest1 * g);
    const Vector v = (beta2 * reach.load(second_moments + i)) + (rest2 * g * g);
    reach.store(m, first_moments + i);
    reach.store(v, second_moments + i);
    return (rate * (m / ((hn::Sqrt(v) * correction) + eps))) - (shrink * w);
  });
}

ops::UpdateEffect add_computed(UpdateChunk chunk) {
  const float* const changes = chunk.state[0];
  return update_chunk(chunk, 0,
                      [=](int64_t i, auto reach, Vector /*w*/, Vector /*g*/) { return reach.load(changes + i); });
}

// `update(step, chunk)` returns the chunk's effect.
template <typename UpdateOne>
Kernel update_in_chunks(const ops::Update& op, UpdateOne update) {
  return {.launch = [ranges = op.scope.chunks(chunk_elements), lr_scale = op.scope.lr_scale,
                     leaves_changes = op.scope.leaves_changes, tensors = op.state_tensors,
                     update](Stream&, const KernelArguments& arguments) {
    if (!is_applied(arguments)) return;
    const ops::StepState& step = *arguments.input<ops::StepState>(0);
    std::atomic<bool> changed = false;
    std::atomic<bool> nonfinite = false;
    parallel_for(std::ssize(ranges), 1, [&](int64_t index, int64_t /*end*/) {
      const ops::UpdateRange& range = ranges[index];
      float* gradients = arguments.output(1) + range.elements.offset;
      UpdateChunk chunk{.gradients = gradients,
                        .weights = arguments.output(2) + range.elements.offset,
                        .changes = leaves_changes ? gradients : nullptr,
                        .state = {},
                        .count = range.elements.size,
                        .gradient_scale = step.gradient_scale,
                        .lr = step.learning_rate * lr_scale,
                        .weight_decay = range.weight_decay};
      for (size_t i = 0; i < tensors; ++i) chunk.state[i] = arguments.output(3 + i) + range.state_offset;
      const ops::UpdateEffect effect = update(step, chunk);
      if (effect.changed != 0) changed.store(true, std::memory_order_relaxed);
      if (effect.nonfinite != 0) nonfinite.store(true, std::memory_order_relaxed);
    });
    if (changed) arguments.output<ops::UpdateEffect>(0)->changed = 1;
    if (nonfinite) arguments.output<ops::UpdateEffect>(0)->nonfinite = 1;
  }};
}

void move_towards(const float* values, float* averages, int64_t count, double decay) {
  const Vector share = factor(1 - decay);
  for_each_vector(count, [&](int64_t i, auto reach) {
    const Vector value = reach.load(values + i);
    const Vector average = reach.load(averages + i);
    reach.store(decay == 0 ? value : average + (share * (value - average)), averages + i);
  });
}

}  // namespace

Kernel prepare_sgd_update(const KernelRequest& request) {
  const auto& op = request.op_as<ops::SgdUpdate>();
  return update_in_chunks(op, [sgd = op.options](const ops::StepState& /*step*/, const UpdateChunk& chunk) {
    return step_sgd(sgd, chunk);
  });
}

Kernel prepare_adam_update(const KernelRequest& request) {
  const auto& op = request.op_as<ops::AdamUpdate>();
  return update_in_chunks(op, [adam = op.options](const ops::StepState& step, const UpdateChunk& chunk) {
    return step_adam(adam, step.updates, chunk);
  });
}

Kernel prepare_computed_update(const KernelRequest& request) {
  return update_in_chunks(request.op_as<ops::ComputedUpdate>(),
                          [](const ops::StepState& /*step*/, const UpdateChunk& chunk) { return add_computed(chunk); });
}

Kernel prepare_step_scalars(const KernelRequest& /*request*/) {
  return {.launch = [](Stream&, const KernelArguments& arguments) {
    const ops::StepState& step = *arguments.input<ops::StepState>(0);
    *arguments.output(0) = static_cast<float>(step.learning_rate);
    *arguments.output(1) = static_cast<float>(step.gradient_scale);
    *arguments.output(2) = static_cast<float>(step.updates);
  }};
}

Kernel prepare_moving_average(const KernelRequest& request) {
  const double decay = request.op_as<ops::MovingAverage>().decay;
  const int64_t count = request.inputs[1].elements();
  return {.launch = [=](Stream&, const KernelArguments& arguments) {
    if (!is_applied(arguments)) return;
    const bool is_first = arguments.input<ops::StepState>(0)->averaged == 1;
    parallel_for(count, chunk_elements, [&](int64_t begin, int64_t end) {
      move_towards(arguments.input(1) + begin, arguments.output(0) + begin, end - begin, is_first ? 0 : decay);
    });
  }};
}

Kernel prepare_update_statistics(const KernelRequest& request) {
  const auto& op = request.op_as<ops::UpdateStatistics>();
  return {.launch = [statistics = op.statistics](Stream&, const KernelArguments& arguments) {
    if (!is_applied(arguments)) return;
    float* values = arguments.output(0);
    for (const ops::RunningStatistic& statistic : statistics) {
      for (int64_t i = statistic.elements.offset; i < statistic.elements.offset + statistic.elements.size; ++i) {
        values[i] = ops::updated_statistic(statistic, i, arguments.input(1), values[i]);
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
LOCKSTEP_DISPATCH(prepare_sgd_update, KernelRequest)
LOCKSTEP_DISPATCH(prepare_adam_update, KernelRequest)
LOCKSTEP_DISPATCH(prepare_computed_update, KernelRequest)
LOCKSTEP_DISPATCH(prepare_step_scalars, KernelRequest)
LOCKSTEP_DISPATCH(prepare_moving_average, KernelRequest)
LOCKSTEP_DISPATCH(prepare_update_statistics, KernelRequest)
LOCKSTEP_DISPATCH(prepare_scatter_rows, KernelRequest)
}  // namespace lockstep::cpu
#endif
