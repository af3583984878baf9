#pragma once

#include <optional>

#include "lockstep/data/batch.hpp"
#include "lockstep/guard/guards.hpp"
#include "lockstep/guard/stragglers.hpp"
#include "train/storage.hpp"

namespace lockstep {

/// A rollback or a stop, which the trainer must carry out.
using Intervention = std::optional<GuardEvent>;

/// Gathers the evidence that the guards ask for, and logs what they say. Every rank must make the same calls.
class Supervisor {
 public:
  Supervisor(World& world, Runtime& runtime, const Task& task, Storage& storage, Journal& journal);

  const Guards& guards() const { return guards_; }

  Intervention review(const StepReport& report);
  void review(const EvalEvent& evaluation) { guards_.note(evaluation); }
  /// Whether `examine` has work after `step`, even if nothing is saved.
  bool examination_due(int64_t step) const;
  /// Looks at the weights after `step`, with no step in flight.
  Intervention examine(int64_t step, bool before_save);

  /// Puts an action in the ledger, for the closing summary.
  static void list_action(Ledger& ledger, const GuardEvent& event);
  /// Publishes a warning, a skip or a stop.
  void log(const GuardEvent& event);
  /// The verdict, and the list of all that the guards did. It probes the weights unless the run has `failed`.
  EndEvent conclude(RunStatus status, int64_t step);

  std::string save() const { return guards_.save(); }
  /// With no `saved` state, goes back to step 0.
  void restore(const std::optional<std::string>& saved);

 private:
  Intervention log_all(const GuardEvents& events);
  bool replica_check_due(int64_t step) const;
  Probe run_probe();

  World& world_;
  Runtime& runtime_;
  const Task& task_;
  Storage& storage_;
  Journal& journal_;
  Guards guards_;
  std::string first_state_;
  StragglerWatch stragglers_;
  std::optional<BatchReader> probe_reader_;
  const Batch* probe_batch_ = nullptr;
};

}  // namespace lockstep
