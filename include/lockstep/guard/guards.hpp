#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/guard/options.hpp"

namespace lockstep {

/// To be published in order. A rollback or a stop is always the last, and the caller carries it out:
/// - A rollback's `to_step` is the newest step known to be healthy, and its `lr_scale` is the new product of all cuts.
///   Go back to the newest target at or before that step, `restore`, `set_history`, and publish `settle_rollback`.
/// - A stop's message is the text of the error.
using GuardEvents = std::vector<GuardEvent>;

/// Watches a run and says what to do about it. Every answer follows from what it was told, so all ranks agree.
class Guards {
 public:
  /// How many batches `calibrate` wants.
  static constexpr int64_t calibration_steps = 3;
  /// From about here on, a gradient's square does not fit a float.
  static constexpr double overflowing_gradient = 1e19;

  Guards(const GuardOptions& options, RunFacts facts);
  Guards(Guards&&) noexcept;
  Guards& operator=(Guards&&) noexcept;
  ~Guards();

  /// Before step 1: the reports of the first batches on the initial weights, none of them applied. They give steps 1
  /// and 2 their limits. Without them, step 1 sets the scale.
  void calibrate(std::span<const StepReport> reports);
  void set_history(const RollbackHistory& history);

  /// For a step with a global batch of `samples`. Step − `report_lag` must have been judged; later ones play no part.
  StepLimits limits(int64_t step, int64_t samples) const;
  /// The same, but they also hold back a step that a guard would only warn of, so that it can be looked into first.
  StepLimits limits_to_look_first(int64_t step, int64_t samples) const;
  /// Whether those held this step back. It must run again with the others, and only that report is judged.
  bool is_held_back(const StepReport& report) const;
  /// Whether `judge` would use a diagnosis of this step.
  bool wants_diagnosis(const StepReport& report) const;
  /// Recent steps whose loss and gradient were at most the usual. Their batches show whether the weights are sound.
  std::vector<int64_t> calm_steps() const;
  /// Whether such a batch, measured on the weights that the next step to judge began with, is still far from a spike.
  bool is_calm(const StepReport& measured) const;
  /// Whether this is a finite spike that is to be trained on, if it recurs and the weights are sound.
  bool may_clip(const StepReport& report) const;
  /// The gradient norm with which to apply it. None if it was no spike when it was measured `again`, at its own rate.
  std::optional<double> clip_for(const StepReport& again) const;
  /// For each step in order, never one that is `latched` or `rescale`. `rate_fraction` is the schedule's fraction of
  /// the full rate at that step.
  GuardEvents judge(const StepReport& report, double rate_fraction, const Diagnosis& diagnosis = {});

  /// Whether the step just judged stopped the run as a stall, for which a probe may show a cause.
  bool stalled_by_skips() const;
  /// That stop, put down to dead units if the probe shows them.
  GuardEvent name_stall(GuardEvent stop, const Probe& probe);

  /// Whether the weights after `step` should be probed. Step − `report_lag` must have been judged, and every earlier
  /// probe; later reports play no part.
  bool probe_due(int64_t step) const;
  /// Of the weights after the last step judged, and before they are saved.
  GuardEvents judge(const Probe& probe);
  /// Of the weights after the last step judged. Nothing if all ranks agree.
  GuardEvents judge(const ReplicaHashes& hashes) const;
  /// Of a tensor of the optimizer's state that is not finite after the last step judged.
  GuardEvents judge_bad_moment(const std::string& tensor);
  void note(const EvalEvent& evaluation);
  /// How many of the last evaluations, in a row, brought no new lowest loss. The count starts with the first finite
  /// one.
  int64_t evaluations_without_gain() const;
  /// From the evaluation with the lowest loss to the last one.
  int64_t steps_without_gain() const;

  /// Whether nothing speaks against the present weights as a rollback target.
  bool healthy() const;
  /// No rollback will name an earlier step than this.
  int64_t newest_healthy_step() const;
  /// The last that was judged.
  int64_t last_step() const;
  /// Completes a rollback's event with the step that the run really went back to.
  GuardEvent settle_rollback(GuardEvent rollback, int64_t to_step) const;

  /// The verdict on the steps judged so far, with its figures and a list of what the guards did.
  /// `last` is a probe of the final weights.
  EndEvent conclude(RunStatus status, const std::optional<Probe>& last) const;

  /// JSON text, from which `restore` continues exactly. The options may have changed in between.
  std::string save() const;
  void restore(std::string_view saved);

 private:
  struct Judge;
  std::unique_ptr<Judge> judge_;
};

/// What the verdict says of the classes that an evaluation never predicted, if there are any.
std::optional<std::string> warn_of_missed_classes(const EvalEvent& evaluation, bool takes_class_weights);

/// One line for the list of actions at the end of a run: "step 240: rolled back to step 0 (stall, dead_units), …".
std::string action_line(const GuardEvent& event);

}  // namespace lockstep
