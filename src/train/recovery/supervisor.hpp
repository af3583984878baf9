#pragma once

#include <optional>

#include "lockstep/data/loader.hpp"
#include "lockstep/guard/guards.hpp"
#include "lockstep/guard/stragglers.hpp"
#include "lockstep/train/diagnosis.hpp"
#include "lockstep/train/storage.hpp"
#include "train/details.hpp"

namespace lockstep {

/// A rollback or a stop, which the trainer must carry out.
using Intervention = std::optional<GuardEvent>;

/// Gathers the evidence that the guards ask for, and logs what they say. Every rank must make the same calls.
class Supervisor {
 public:
  Supervisor(World& world, Runtime& runtime, const RunSetup& setup, Storage& storage, RunLogger& logger);

  const Guards& guards() const { return guards_; }
  /// Whether it has decided on a rollback or a stop since the state was last set.
  bool has_intervened() const { return has_intervened_; }

  /// At step 0, on the initial weights. It measures the first batches on them, so that even step 1 has its limits.
  void start(Executor& executor, Loader& loader);
  std::string save() const { return guards_.save(); }
  void restore(std::string_view saved);

  StepLimits limits(int64_t step, int64_t samples) const;
  /// Texts are found out by running a step again, which needs the weights that it began with. So one that a guard
  /// only warns of is held back for that. Returns whether this one was, and is to be submitted again.
  bool look_first(const StepReport& report, Executor& executor);
  /// If the step was not applied, it may use the executor: to measure other batches, and to apply a spike clipped.
  Intervention review(const StepReport& report, Executor& executor);
  void review(const EvalEvent& evaluation) { guards_.note(evaluation); }
  Intervention review_bad_moment(const std::string& tensor) { return publish(guards_.judge_bad_moment(tensor)); }
  /// Whether `examine` has work after `step`, even if nothing is saved.
  bool examination_due(int64_t step) const;
  /// Looks at the weights after `step`, with no step in flight.
  Intervention examine(int64_t step, bool before_save);

  /// The verdict, and the list of all that the guards did. It probes the weights unless the run has `failed`.
  EndEvent conclude(RunStatus status, int64_t step);

 private:
  void recall_rollbacks();
  /// Of `last_report_`, which it replaces if it applies that step after all.
  Diagnosis look_into_step(Executor& executor);
  Diagnosis look_into_spike(Executor& executor);
  /// `found`, unless it blames no sample and some texts can be shown to spoil the step.
  Diagnosis try_texts(Executor& executor, Diagnosis found);
  bool weights_are_sound(Executor& executor);
  const Batch& fraction_of_step(int64_t step);
  /// Publishes warnings and skips. An intervention is published by whoever carries it out.
  Intervention publish(const GuardEvents& events);
  void keep_incident(const GuardEvent& event);
  const SaneRange& sane_values();
  bool replica_check_due(int64_t step) const;
  Probe run_probe();

  World& world_;
  Runtime& runtime_;
  const RunSetup& setup_;
  Storage& storage_;
  RunLogger& logger_;
  Guards guards_;
  DetailsFeed details_;
  StepReport last_report_;
  int64_t held_step_ = 0;  ///< From `look_first` until its `review`.
  Diagnosis held_texts_;
  std::optional<SaneRange> sane_values_;
  StragglerWatch stragglers_;
  std::optional<BatchReader> step_reader_;
  std::optional<BatchReader> probe_reader_;
  const Batch* probe_batch_ = nullptr;
  int64_t replica_checks_ = 0;
  bool has_intervened_ = false;
};

}  // namespace lockstep
