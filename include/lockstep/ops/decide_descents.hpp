#pragma once

// The decision on a step in which optimizers descend different losses, or not all at every step. One verdict holds for
// the whole step. Each descent then has a `StepState` of its own, which its updates read in place of the step's.

#include <cmath>
#include <span>

#include "lockstep/ops/decide.hpp"

namespace lockstep::ops {

/// From the host, for one step.
struct DescentControl {
  double loss;    ///< Which one it descends.
  double is_due;  ///< 0 or 1.
};

/// (`StepControl`, loss sums [slots × losses], sums of squares [tensors], `StepState`, the descents' states, their
/// controls, each trained tensor's descent f64, in reproducible mode ranges [tensors])
///   → the state and the descents' states in place, by `decide_descents` below.
struct DecideDescents : NamedOp<DecideDescents> {
  static constexpr std::string_view name = "decide_descents";
  DecideDescents(double clip, int64_t loss_count) : clip_grad_norm(clip), losses(loss_count) {}
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  std::optional<size_t> aliased_input(size_t output) const override { return 3 + output; }

  double clip_grad_norm;  ///< For each loss's tensors by themselves. 0 for no clipping.
  int64_t losses;
};

struct DescentDecision {
  /// Without addresses.
  DescentDecision(const DecideDescents& op, std::span<const TensorType> inputs);

  /// With the addresses of a kernel's `arguments`.
  template <typename Arguments>
  DescentDecision at(const Arguments& arguments) const {
    DescentDecision bound = *this;
    bound.step.control = arguments.template input<StepControl>(0);
    bound.step.loss_sums = arguments.template input<LossSums>(1);
    bound.step.squares = arguments.template input<double>(2);
    bound.controls = arguments.template input<DescentControl>(5);
    bound.descent_of = arguments.template input<double>(6);
    if (arguments.inputs.size() > 7) bound.step.ranges = arguments.template input<FixedPointRange>(7);
    bound.state = arguments.template output<StepState>(0);
    bound.states = arguments.template output<StepState>(1);
    return bound;
  }

  LOCKSTEP_HOST_DEVICE LossSums total(int64_t loss) const {
    LossSums sums{};
    for (int64_t slot = 0; slot < step.slots; ++slot) {
      const LossSums& part = step.loss_sums[(slot * losses) + loss];
      sums.loss += part.loss;
      sums.targets += part.targets;
      sums.count += part.count;
    }
    if (!(sums.count > 0)) sums.targets = 1;
    return sums;
  }

  /// Of the mean gradient of one loss: over all its tensors, or over those that are due.
  LOCKSTEP_HOST_DEVICE double grad_norm(int64_t loss, bool only_due) const {
    double squares = 0;
    for (int64_t tensor = 0; tensor < trained; ++tensor) {
      const DescentControl& descent = controls[static_cast<int64_t>(descent_of[tensor])];
      if (static_cast<int64_t>(descent.loss) == loss && (descent.is_due != 0 || !only_due))
        squares += step.squares[tensor];
    }
    return std::sqrt(squares) / total(loss).targets;
  }

  DecisionInputs step;
  double clip_grad_norm;
  int64_t losses;
  int64_t descents;
  int64_t trained;  ///< The tensors after these are running statistics.
  const DescentControl* controls = nullptr;
  const double* descent_of = nullptr;
  StepState* state = nullptr;
  StepState* states = nullptr;
};

/// Several losses are held against the limit as the sum of their magnitudes, so that none can hide another. The norm
/// is that of all gradients, due or not, so that it means the same at every step.
LOCKSTEP_HOST_DEVICE inline StepOutcome judge_descents(const DescentDecision& decision) {
  StepState& state = *decision.state;
  if (state.outcome != static_cast<double>(StepOutcome::applied)) return StepOutcome::latched;
  double count = 0;
  double squares = 0;
  state.loss = 0;
  for (int64_t loss = 0; loss < decision.losses; ++loss) {
    const LossSums sums = decision.total(loss);
    const double mean = sums.loss / sums.targets;
    const double norm = decision.grad_norm(loss, /*only_due=*/false);
    state.loss += decision.losses > 1 ? std::fabs(mean) : mean;
    squares += norm * norm;
    count += sums.count;
  }
  for (int64_t tensor = decision.trained; tensor < decision.step.tensors; ++tensor) {
    if (!std::isfinite(decision.step.squares[tensor])) squares += decision.step.squares[tensor];
  }
  state.grad_norm = std::sqrt(squares);
  state.learning_rate = decision.step.control->learning_rate;
  // The limits widen by the first loss's count, as the host expects, unless only others have targets.
  const double first = decision.total(0).count;
  const double ordinary = count > 0 ? count + decision.step.control->ordinary_targets : 0;
  return judge_step(decision.step, state.loss, state.grad_norm, first > 0 ? first : ordinary);
}

/// A descent sits the step out if it is not due, or if its loss has no targets. Every back end runs this on one thread.
LOCKSTEP_HOST_DEVICE inline void decide_descents(const DescentDecision& decision) {
  StepState& state = *decision.state;
  const StepOutcome outcome = judge_descents(decision);
  state.outcome = static_cast<double>(outcome);
  if (outcome == StepOutcome::applied) {
    state.updates += 1;
    state.averaged += 1;
  }
  for (int64_t index = 0; index < decision.descents; ++index) {
    const auto loss = static_cast<int64_t>(decision.controls[index].loss);
    const LossSums sums = decision.total(loss);
    const bool moves = outcome == StepOutcome::applied && decision.controls[index].is_due != 0 && sums.count > 0;
    StepState& descent = decision.states[index];
    descent.outcome = static_cast<double>(moves ? StepOutcome::applied : StepOutcome::no_targets);
    if (!moves) continue;
    const double by_rule = clip_factor(decision.clip_grad_norm, decision.grad_norm(loss, /*only_due=*/true));
    const double by_control = clip_factor(decision.step.control->clip_grad_norm, state.grad_norm);
    descent.gradient_scale = (by_rule < by_control ? by_rule : by_control) / sums.targets;
    descent.learning_rate = state.learning_rate;
    descent.updates += 1;
  }
}

}  // namespace lockstep::ops
