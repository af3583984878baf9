#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/checkpoint/checkpoint_store.hpp"
#include "lockstep/checkpoint/held_folder.hpp"
#include "lockstep/checkpoint/recovery_state.hpp"
#include "lockstep/checkpoint/saved_weights.hpp"

namespace lockstep {

struct RunFolderOptions {
  std::filesystem::path path;
  bool fresh = false;
  std::optional<std::filesystem::path> init_from;  ///< The config's `model.init_from`.
  std::string_view archive;                        ///< The content of an exported model's, for the run to keep.
  CheckpointOptions checkpoints;
  /// Gives a config that an older release wrote the defaults of the keys that have come since.
  std::function<std::string(const std::string&)> with_todays_defaults = std::identity();
};

/// A run folder, locked for one job. Nothing in it changes before `begin`, so a job that is refused leaves no trace:
///
///     RunFolder folder(options, notices);
///     std::optional<Checkpoint> saved = folder.newest_checkpoint();
///     if (saved) folder.check_resume(saved->identity, identity);
///     folder.begin(identity.config);
///
/// Each change to the folder is safe against a kill at any moment.
class RunFolder {
 public:
  /// Refuses a folder that another job holds. `notices` must outlive this, and is called on the caller's thread only.
  RunFolder(RunFolderOptions options, Listener& notices);

  /// Where it is now: a job follows a folder that is moved.
  std::filesystem::path path() const { return held_->path(); }
  /// From `begin` on, all that a job writes there goes through this.
  const HeldFolder& held() const { return *held_; }

  /// The newest good one, or none if the run starts at step 0. Names those that are damaged, and fails with
  /// `ExitCode::storage` if all are.
  std::optional<Checkpoint> newest_checkpoint();
  /// Lists each change as a notice, or refuses those that would make it another run.
  void check_resume(const RunIdentity& saved, const RunIdentity& now) const;
  /// For a run that starts at step 0: refuses a folder that cannot be written, or whose rollbacks were another run's.
  void check_start(const std::string& config) const;
  /// The file to pass to `init_from`, at the start or for a rollback to step 0. From `begin` on, it is the run's own
  /// copy, so the user may move or delete the original.
  std::optional<std::filesystem::path> initial_weights() const;

  /// Makes the folder, carries out `fresh`, sets damaged checkpoints aside, and writes config.json. A new run gets
  /// its copy of the initial weights, in which the frozen ones must be as they were `loaded`.
  void begin(const std::string& config, const TensorOrigins& loaded = {});

  CheckpointStore& checkpoints() { return checkpoints_; }

  /// May be read before `begin`.
  const RecoveryState& recovery() const { return recovery_; }
  /// Durable when it returns.
  void record(RecoveryState recovery);
  /// Records `recovery` and abandons the checkpoints past `step`, both or neither.
  void roll_back(int64_t step, RecoveryState recovery);

 private:
  void finish_rollback();
  void set_damaged_aside(const std::filesystem::path& run);
  bool init_from_has_only_moved() const;

  RunFolderOptions options_;
  Listener* notices_;
  std::shared_ptr<HeldFolder> held_;
  CheckpointStore checkpoints_;
  RecoveryState recovery_;
  std::optional<int64_t> rolling_back_to_;
  std::vector<std::filesystem::path> damaged_;
  bool under_way_ = false;  ///< The run's first weights are settled: it has begun, or has a checkpoint.
};

}  // namespace lockstep
