#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/checkpoint/held_folder.hpp"
#include "lockstep/core/config.hpp"
#include "lockstep/core/events.hpp"

namespace lockstep {

struct CheckpointOptions {
  int64_t every = 500;   ///< 0 for never.
  double every_s = 600;  ///< 0 for never.
  int64_t keep = 3;
};

/// `section` is the config's "checkpoint".
CheckpointOptions read_checkpoint_options(const Section& section);

/// Whether a rollback may go to `saved`, which lacks its tensors, when the weights are known to be healthy up to
/// `healthy_step`. Any thread may call it.
using TargetRule = std::function<bool(const Checkpoint& saved, int64_t healthy_step)>;

inline bool is_marked_target(const Checkpoint& saved, int64_t healthy_step) {
  return saved.rollback_target && saved.step <= healthy_step;
}

/// The `checkpoints/` of a run folder; get it from `RunFolder`. One save at a time runs in the background.
/// Failures are `ExitCode::storage`, and leave the earlier checkpoints as they were.
class CheckpointStore {
 public:
  CheckpointStore(std::shared_ptr<const HeldFolder> run, int64_t keep, Listener& notices);

  void set_target_rule(TargetRule rule) { is_target_ = std::move(rule); }

  /// Waits for the save before it, then starts this one. It replaces an earlier save of the same step.
  /// Once it is safe, all are pruned but the `keep` newest, the best by evaluation, the newest rollback target, and
  /// the target for `oldest_needed`, the last step that is known to be healthy, with the best up to there. Likewise
  /// the newest up to its `audited_step`.
  void save(Checkpoint snapshot, int64_t oldest_needed);
  /// The saves that have become durable since the last call. Throws the error of one that failed. Never waits.
  std::vector<CheckpointEvent> poll();
  /// The same, after waiting for the save in progress.
  std::vector<CheckpointEvent> finish();

  /// The newest good rollback target, if the weights are known to be healthy up to `step`. None means step 0.
  std::optional<Checkpoint> rollback_target(int64_t step);
  /// The step of the newest good one at or before `step`.
  std::optional<int64_t> newest_up_to(int64_t step);
  /// Moves the checkpoints past `step` into `abandoned/`. A rollback uses `RunFolder::roll_back`, which calls this.
  void abandon_after(int64_t step);
  /// If this job found a checkpoint of `step` and has abandoned it, readers use that one for as long as there is no
  /// other.
  void fall_back_on(int64_t step);
  /// Takes back those up to `step` that this job found and has abandoned, where it has saved no other.
  void reinstate(int64_t step);
  /// The newest that is worth keeping: at or before `step`, a target for `healthy_step`, or the best by evaluation.
  std::optional<int64_t> newest_of_worth(int64_t step, int64_t healthy_step);

 private:
  void await_save();

  std::shared_ptr<const HeldFolder> run_;
  int64_t keep_;
  Listener* notices_;
  TargetRule is_target_ = is_marked_target;
  std::set<int64_t> own_steps_;                         ///< Those that this job has saved.
  std::map<int64_t, std::filesystem::path> abandoned_;  ///< Earlier jobs' saves, by step: their names in `abandoned/`.
  std::vector<CheckpointEvent> finished_;
  std::future<CheckpointEvent> saving_;  ///< Its destructor waits, so a save that was started is completed.
};

}  // namespace lockstep
