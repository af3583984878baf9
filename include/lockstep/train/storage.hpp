#pragma once

#include <chrono>
#include <optional>

#include "lockstep/checkpoint/config_change.hpp"
#include "lockstep/checkpoint/run_folder.hpp"
#include "lockstep/setup/run_setup.hpp"
#include "lockstep/train/data_record.hpp"
#include "lockstep/train/run_logger.hpp"

namespace lockstep {

/// The run folder, as all ranks see it. Only the leader touches the disk, so only its host needs the folder.
/// Every method is collective, unless it says otherwise.
class Storage {
 public:
  /// Takes the lock, and writes nothing.
  Storage(World& world, RunLogger& logger, const RunSetup& setup, bool fresh);

  /// The checkpoint to go on from, if any. Refuses one of another run.
  std::optional<Checkpoint> find_resume_point();
  /// Local, and empty but on the leader: how the config differs from that checkpoint's.
  const std::vector<Change>& changes() const { return changes_; }
  /// The leader's weights for step 0.
  StateDict initial_weights();
  /// From here on, the folder is written to.
  void begin();

  /// Local.
  const RecoveryState& recovery() const { return recovery_; }
  /// Local. Every rank passes the same.
  void record(const RecoveryState& recovery);

  /// Keeps a snapshot in memory until it is written or dropped. `snapshot` runs on the leader alone.
  void hold(const std::function<Checkpoint()>& snapshot, int64_t oldest_needed);
  /// Local.
  void drop_held() { held_.reset(); }
  /// Starts to save the held snapshot, if there is one, in the background.
  void write_held();
  /// Local: announces the saves that have finished, without waiting.
  void poll();
  /// Waits for the save in progress, and raises any failure that the leader holds.
  void finish();
  /// `write_held`, then `finish`.
  void flush();
  /// Local, and true on the leader alone.
  bool timed_save_due() const;

  /// Gives up all that was saved after the newest target for the healthy `step`, and returns that target. None means
  /// step 0. `amend` is told the target's step, and returns the recovery state that is recorded with the rollback.
  std::optional<Checkpoint> roll_back(int64_t step, const std::function<RecoveryState(int64_t)>& amend);
  /// For a job that a guard stops: sees that it leaves no less than it resumed from. With a `healthy_step`, the model
  /// is at fault, and the job's saves that are of no use are given up.
  void give_up(std::optional<int64_t> healthy_step);

  /// Local: an audit has vouched for the steps up to `step`. Every rank passes the same.
  void vouch_for(int64_t step);
  /// Keeps a snapshot of such a step in memory, for `return_to_audited` to save. The arguments are as for `hold`.
  void hold_audited(const std::function<Checkpoint()>& snapshot, int64_t oldest_needed);
  /// Gives up all that was saved after the last such step, and the rollbacks since. Returns the step of the checkpoint
  /// that is left, or 0. On the leader, `describe` is told that step, and gives a line for the list of actions.
  int64_t return_to_audited(const std::function<std::string(int64_t)>& describe);
  /// Local: has the watchdog's message say why the survivors did not save `step`.
  void explain_missing_save(int64_t step, std::string_view reason);

 private:
  /// On the leader.
  void write(Checkpoint checkpoint, int64_t oldest_needed);
  void announce(const std::vector<CheckpointEvent>& saves);
  /// Has the watchdog's messages say that the checkpoint of `step` is safe.
  void reassure(int64_t step);

  World& world_;
  int ranks_ = world_.size();  ///< Of the whole job, since the world shrinks for the survivors' save.
  RunLogger& logger_;
  const RunSetup& setup_;
  std::optional<RunFolder> folder_;
  DataRecord data_;
  RecoveryState recovery_;
  int64_t first_step_ = 0;
  RecoveryState first_recovery_state_;
  std::optional<int64_t> audited_step_;  ///< The leader's counts. None in a job without audits.
  RecoveryState audited_recovery_;
  std::vector<Checkpoint> held_audited_;  ///< On the leader: an audited step's, after the best that was held then.
  int64_t oldest_needed_by_audited_ = 0;
  std::vector<Change> changes_;
  std::optional<Checkpoint> held_;  ///< On the leader.
  int64_t oldest_needed_ = 0;
  std::string reassurance_;
  bool begun_ = false;
  std::chrono::steady_clock::time_point last_save_;
};

}  // namespace lockstep
