#pragma once

#include <cmath>

#include "lockstep/core/host_device.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::ops {

struct DecisionRule {
  double clip_grad_norm = 0;  ///< 0 for no clipping.
  /// How many of the last tensors are running statistics. They count in the norm only if they are not finite.
  int64_t statistics = 0;
};

/// (`StepControl`, loss sums [slots], sums of squares [tensors], `StepState`, in reproducible mode ranges [tensors])
///   → the state in place, by `decide` below.
struct Decide : NamedOp<Decide> {
  static constexpr std::string_view name = "decide";
  explicit Decide(const DecisionRule& attributes) : rule(attributes) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t /*output*/) const override { return 3; }

  DecisionRule rule;
};

/// All-reduced, so that every rank decides alike.
struct DecisionInputs {
  const StepControl* control;
  const LossSums* loss_sums;
  int64_t slots;
  const double* squares;
  int64_t tensors;
  const FixedPointRange* ranges;  ///< Null outside reproducible mode.
};

LOCKSTEP_HOST_DEVICE constexpr bool needs_rescale(const FixedPointRange& range) {
  return range.nonfinite == 0 && (range.too_large > 0 || (range.nonzero > 0 && range.precise == 0));
}

LOCKSTEP_HOST_DEVICE inline StepOutcome judge_step(const DecisionInputs& inputs, double loss, double grad_norm,
                                                   double count) {
  if (inputs.control->cut_short != 0) return StepOutcome::cut_short;
  if (count == 0) return StepOutcome::no_targets;
  if (inputs.control->skip_nonfinite != 0 && !(std::isfinite(loss) && std::isfinite(grad_norm))) {
    return StepOutcome::nonfinite;
  }
  for (int64_t tensor = 0; inputs.ranges != nullptr && tensor < inputs.tensors; ++tensor) {
    if (needs_rescale(inputs.ranges[tensor])) return StepOutcome::rescale;
  }
  const double leeway = count < inputs.control->ordinary_targets ? inputs.control->ordinary_targets / count : 1;
  const bool over_limit =
      loss > leeway * inputs.control->max_loss || grad_norm > leeway * inputs.control->max_grad_norm;
  return over_limit ? StepOutcome::over_limit : StepOutcome::applied;
}

/// PyTorch's formula. A `max_norm` of 0 clips nothing.
LOCKSTEP_HOST_DEVICE constexpr double clip_factor(double max_norm, double norm) {
  const double factor = max_norm / (norm + 1e-6);
  return max_norm > 0 && factor < 1 ? factor : 1;
}

/// Says whether the step is applied, and works out the update's factors. Every back end runs this on one thread.
LOCKSTEP_HOST_DEVICE inline void decide(const DecisionRule& rule, const DecisionInputs& inputs, StepState& state) {
  if (state.outcome != static_cast<double>(StepOutcome::applied)) {
    state.outcome = static_cast<double>(StepOutcome::latched);
    return;
  }
  double loss = 0;
  double targets = 0;
  double count = 0;
  double squares = 0;
  double statistics = 0;
  for (int64_t slot = 0; slot < inputs.slots; ++slot) {
    loss += inputs.loss_sums[slot].loss;
    targets += inputs.loss_sums[slot].targets;
    count += inputs.loss_sums[slot].count;
  }
  for (int64_t tensor = 0; tensor < inputs.tensors; ++tensor) {
    (tensor < inputs.tensors - rule.statistics ? squares : statistics) += inputs.squares[tensor];
  }

  // Divide by the global count: ranks hold unequal shards of a batch, so a mean of means would be biased.
  const double divisor = count > 0 ? targets : 1;
  state.loss = loss / divisor;
  state.grad_norm = std::isfinite(statistics) ? std::sqrt(squares) / divisor : squares + statistics;
  state.learning_rate = inputs.control->learning_rate;
  const StepOutcome outcome = judge_step(inputs, state.loss, state.grad_norm, count);
  state.outcome = static_cast<double>(outcome);
  if (outcome != StepOutcome::applied) return;

  const double by_rule = clip_factor(rule.clip_grad_norm, state.grad_norm);
  const double by_control = clip_factor(inputs.control->clip_grad_norm, state.grad_norm);
  state.gradient_scale = (by_rule < by_control ? by_rule : by_control) / divisor;
  state.updates += 1;
  state.averaged += 1;
}

}  // namespace lockstep::ops
