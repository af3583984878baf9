#include "lockstep/checkpoint/run_folder.hpp"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "checkpoint/catalog.hpp"
#include "checkpoint/changes.hpp"
#include "checkpoint/disk.hpp"
#include "checkpoint/format.hpp"
#include "checkpoint/fresh.hpp"
#include "checkpoint/recovery_state_file.hpp"
#include "checkpoint/weights/weight_files.hpp"
#include "lockstep/checkpoint/model_files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_config_bytes = 64 << 20;

/// As the last job wrote it.
std::string config_of(const fs::path& run) { return read_file(run / config_name, max_config_bytes, ExitCode::storage); }

std::string list_changes(const std::vector<Change>& changes) {
  std::string lines;
  for (const Change& change : changes) {
    lines += fmt::format("\n    {}: was {}, is now {}", change.key, change.before, change.after);
  }
  return lines;
}

void refuse_foreign_folder(const fs::path& run) {
  std::error_code unknown;
  if (is_present(run) && !fs::is_directory(run, unknown)) {
    refuse("the run folder {} is a file.\n  Choose another \"run_dir\" or --run-dir.", run.string());
  }
  if (holds_a_run(run)) return;
  if (is_checkpoint(run)) {
    refuse(
        "{} is a checkpoint, not a run folder.\n  To resume from it, name its run's folder, and move any later "
        "checkpoints out of that.",
        run.string());
  }
  if (const std::optional<fs::path> file = file_in_the_way(run)) {
    refuse(
        "{} is not from a run, and a run in that folder would overwrite it.\n  Rename it, or choose another "
        "\"run_dir\" or --run-dir.",
        file->string());
  }
}

}  // namespace

RunFolder::RunFolder(RunFolderOptions options, Listener& notices)
    : options_(std::move(options)),
      notices_(&notices),
      held_(std::make_shared<HeldFolder>(options_.path)),
      checkpoints_(held_, options_.checkpoints.keep, notices) {
  if (held_->open_if_used()) held_->lock(notices);
  refuse_foreign_folder(path());
  options_.fresh = options_.fresh || is_half_moved(path());
  if (options_.fresh || !is_present(path() / recovery_state_name)) return;
  RecoveryStateFile content = read_recovery_state(path() / recovery_state_name);
  recovery_ = std::move(content.recovery);
  rolling_back_to_ = content.rolling_back_to;
}

std::optional<Checkpoint> RunFolder::newest_checkpoint() {
  if (options_.fresh) return std::nullopt;
  const fs::path catalog = path() / checkpoints_name;
  Found found = find_checkpoint(catalog, {.up_to = rolling_back_to_.value_or(any_step)}, *notices_);
  // Damaged ones are set aside only if one survives, or the next attempt would take the folder for a new one.
  require_survivor(found, catalog);
  damaged_ = std::move(found.damaged);
  under_way_ = found.checkpoint.has_value();
  if (!found.checkpoint && (holds_a_run(path()) || is_present(catalog))) {
    notices_->publish(Notice{.text = path().string() + " holds no complete checkpoint, so the run starts at step 0."});
  }
  return std::move(found.checkpoint);
}

void RunFolder::check_resume(const RunIdentity& saved, const RunIdentity& now) const {
  std::vector<Change> allowed;
  std::vector<Change> refused;
  for (const Change& change : changes_between(saved, now)) {
    const bool is_of_weights = change.key == "model.init_from" || change.key == "model.revision";
    if (is_of_weights && init_from_in(saved.config) && init_from_has_only_moved()) continue;
    (change.allowed ? allowed : refused).push_back(change);
  }
  if (!refused.empty()) {
    refuse(
        "{} holds another run, which cannot be resumed with these changes:{}\n  Undo them, choose another "
        "--run-dir, or add --fresh to move the old run aside.\n  To start from its weights, also set "
        "model.init_from to a checkpoint's model.safetensors.",
        path().string(), list_changes(refused));
  }
  if (!allowed.empty()) notices_->publish(Notice{.text = "The config has changed:" + list_changes(allowed)});
}

std::optional<fs::path> RunFolder::initial_weights() const {
  fs::path copy = path() / init_from_copy_name;
  if (!options_.init_from || !is_present(copy)) return options_.init_from;
  if (under_way_ || recovery_.rollbacks > 0) return copy;
  // The original is gone if it was one of the checkpoints that `fresh` moved.
  const bool gone = !is_present(*options_.init_from) && init_from_in(config_of(path())) == options_.init_from;
  return gone ? copy : options_.init_from;
}

void RunFolder::check_start(const std::string& config) const {
  // A run that went back to step 0 has no checkpoint to compare with, yet its cut rate must not pass to another run.
  if (recovery_.rollbacks > 0)
    check_resume({.config = options_.with_todays_defaults(config_of(path()))}, {.config = config});
  fs::path nearest = fs::absolute(path());
  while (!is_present(nearest)) nearest = nearest.parent_path();
  if (::access((nearest / ".").c_str(), W_OK) != 0) {
    fail(ExitCode::storage, "cannot make the run folder {}, since {} cannot be written to: {}", path().string(),
         nearest.string(), std::error_code(errno, std::generic_category()).message());
  }
}

void RunFolder::begin(const std::string& config, const TensorOrigins& loaded) {
  if (!under_way_) check_start(config);
  // Opened first, since it may be among the files that `fresh` moves.
  std::optional<WeightFiles> weights;
  if (!under_way_ && options_.init_from && (options_.fresh || initial_weights() != path() / init_from_copy_name)) {
    weights.emplace(*initial_weights());
  }

  if (!held_->is_locked()) {
    make_folder(path());
    held_->lock_unused(*notices_);
  }
  held_->sign();
  held_->within([&](const fs::path& run) {
    if (const auto place = options_.fresh ? move_run_aside(run) : std::nullopt) {
      notices_->publish(
          Notice{.text = "Moved the old run to " + (path() / place->lexically_relative(run)).string() + "."});
    }
    set_damaged_aside(run);
    tidy_catalog(run / checkpoints_name);
    finish_rollback();
    make_folder(run / checkpoints_name);
    if (weights) weights->copy_to(run / init_from_copy_name, loaded);
    if (!options_.archive.empty() && (!under_way_ || !is_present(run / archive_copy_name))) {
      write_file_atomically(run / archive_copy_name, options_.archive);
    }
    write_file_atomically(run / config_name, config.ends_with('\n') ? config : config + '\n');
  });
  under_way_ = true;
}

void RunFolder::record(RecoveryState recovery) {
  held_->within([&](const fs::path& run) {
    write_recovery_state(run / recovery_state_name, {.recovery = recovery, .rolling_back_to = rolling_back_to_});
  });
  recovery_ = std::move(recovery);
}

void RunFolder::roll_back(int64_t step, RecoveryState recovery) {
  // This one write decides it. After a kill, the next job ignores the later checkpoints, and moves the rest of them.
  rolling_back_to_ = step;
  record(std::move(recovery));
  finish_rollback();
}

void RunFolder::finish_rollback() {
  if (rolling_back_to_) checkpoints_.abandon_after(*rolling_back_to_);
  rolling_back_to_.reset();
  record(recovery_);
}

void RunFolder::set_damaged_aside(const fs::path& run) {
  for (const fs::path& folder : std::exchange(damaged_, {})) {
    const fs::path moved = move_into(run / checkpoints_name / folder.filename(), run / checkpoints_name / "damaged");
    const fs::path place = path() / moved.lexically_relative(run);
    notices_->publish(Notice{.text = "Set the damaged checkpoint aside as " + place.string() + "."});
  }
}

bool RunFolder::init_from_has_only_moved() const {
  const fs::path copy = path() / init_from_copy_name;
  if (!options_.init_from || !is_present(copy)) return false;
  // The file is not needed any more, so a run can move to a host that lacks it.
  return !is_present(*options_.init_from) || WeightFiles(*options_.init_from).equals_copy(copy);
}

}  // namespace lockstep
