#pragma once

#include <atomic>

#include "lockstep/data/loader.hpp"
#include "lockstep/evaluate/scoring.hpp"
#include "lockstep/runtime/executor.hpp"
#include "train/recovery/auditor.hpp"
#include "train/recovery/drills.hpp"
#include "train/recovery/optimizer_state_check.hpp"
#include "train/recovery/supervisor.hpp"
#include "train/snapshot.hpp"
#include "train/step_log.hpp"

namespace lockstep {

/// The training loop. Every rank runs it alike, since all that it branches on was all-reduced.
class Trainer {
 public:
  Trainer(World& world, Runtime& runtime, const RunSetup& setup, Storage& storage, RunLogger& logger,
          std::vector<Drill> drills);

  /// Puts the run at `saved`, or with none at step 0. `weights` are that step's.
  void restore(const StateDict& weights, const std::optional<Checkpoint>& saved);
  void record_into(Profile& profile) { executor_.record_into(profile); }
  /// Whether `train.patience` has run out, and nothing is owed.
  bool has_stopped_early() const { return owed_ == Owed::nothing && is_out_of_patience(); }
  /// Trains until the last step, the end of its patience, a request to stop, or an error. However it ends, the logger
  /// is told.
  RunStatus run();

 private:
  RunStatus train_to_end();
  RunStatus loop();
  bool has_work() const { return tended_ < setup_.total_steps() || owed_ != Owed::nothing; }
  bool is_out_of_patience() const;
  void catch_up();
  void submit();
  bool must_pause() const;
  void settle(const StepReport& report);
  void run_periodic_work();
  void evaluate_and_save(bool holds_audited = false);
  /// The loss, unless a request to stop cut it short.
  std::optional<double> evaluate();
  bool evaluation_due(int64_t step) const;
  bool save_due(int64_t step) const;
  /// Unless a save is due, the snapshot is only held.
  Intervention save();
  /// For a step that an audit has passed, and at which no save is due.
  Intervention hold_audited();
  /// On the leader.
  Checkpoint snapshot(std::vector<HostTensor> optimizer) const;
  void carry_out(const GuardEvent& intervention);
  void roll_back(GuardEvent rollback);

  // After `PeerLost`, in last_completed_step.cpp.
  void save_last_completed_step(Survival& survival);
  bool settle_on_completed_step();

  World& world_;
  Runtime& runtime_;
  const RunSetup& setup_;
  Storage& storage_;
  RunLogger& logger_;
  Executor executor_;
  Loader loader_;
  Supervisor supervisor_;
  Drills drills_;
  Auditor auditor_;
  Scorer scorer_;
  OptimizerStateCheck optimizer_check_;
  StepLog log_;
  int64_t eval_every_;
  int64_t least_patient_steps_;

  // tended_ ≤ settled_ ≤ submitted_
  int64_t submitted_ = 0;
  std::atomic<int64_t> settled_ = 0;  ///< The last step whose report was judged. The watchdog's thread reads it too.
  int64_t tended_ = 0;                ///< The last step after which all that was due is done.
  bool stop_requested_ = false;
  bool save_requested_ = false;
  Owed owed_ = Owed::nothing;        ///< After the settled step.
  std::optional<double> eval_loss_;  ///< Of the settled step.
  int64_t snapshot_step_ = 0;        ///< The last step that was saved, held or restored.
  bool is_giving_up_state_ = false;  ///< From a guard's intervention until the state is restored.

  std::atomic<Verdict> latest_verdict_ = Verdict::undecided;  ///< For a job that is aborted.
};

}  // namespace lockstep
