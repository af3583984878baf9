#include "lockstep/checkpoint/checkpoint_store.hpp"

#include <chrono>
#include <functional>
#include <utility>

#include "checkpoint/catalog.hpp"
#include "checkpoint/disk.hpp"
#include "checkpoint/format.hpp"
#include "checkpoint/retention.hpp"
#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

void prune(const fs::path& catalog, const Retention& retention) {
  std::vector<SavedStep> readable;
  std::vector<Checkpoint> states;
  for (const SavedStep& saved : saved_steps(catalog)) {
    try {
      states.push_back(read_checkpoint_state(saved.folder));
    } catch (const Error&) {
      continue;  // What cannot be read may be the best one, so it is neither counted nor removed.
    }
    states.back().step = saved.step;
    readable.push_back(saved);
  }
  const std::set<int64_t> kept = steps_to_keep(states, retention);
  for (const SavedStep& saved : readable) {
    if (!kept.contains(saved.step)) remove_checkpoint(saved);
  }
}

void add_or_explain(const fs::path& catalog, Checkpoint snapshot) {
  const int64_t step = snapshot.step;
  try {
    add_checkpoint(catalog, std::move(snapshot));
  } catch (const Error& error) {
    if (error.code() != ExitCode::storage) throw;
    fail(ExitCode::storage,
         "step {} could not be saved: {}\n  Earlier checkpoints are intact. Free some space, or make the folder "
         "writable, and run the same command to go on.",
         step, error.what());
  }
}

CheckpointEvent save_and_prune(const HeldFolder& held, Checkpoint snapshot, const Retention& retention) {
  const int64_t step = snapshot.step;
  held.within([&](const fs::path& run) {
    add_or_explain(run / checkpoints_name, std::move(snapshot));
    link_archive_copy(run, run / checkpoints_name / step_name(step));
  });
  // Checked anew, since a save takes a while.
  held.within([&](const fs::path& run) { prune(run / checkpoints_name, retention); });
  return {.step = step, .path = (held.path() / checkpoints_name / step_name(step)).string()};
}

}  // namespace

CheckpointOptions read_checkpoint_options(const Section& section) {
  const CheckpointOptions defaults;
  return {
      .every = section.integer("every", {.help = "steps; 0 for never", .fallback = defaults.every, .min = 0}),
      .every_s = section.number("every_s", {.help = "seconds; 0 for never", .fallback = defaults.every_s, .min = 0}),
      .keep = section.integer("keep", {.help = "how many of the newest to keep", .fallback = defaults.keep, .min = 1}),
  };
}

CheckpointStore::CheckpointStore(std::shared_ptr<const HeldFolder> run, int64_t keep, Listener& notices)
    : run_(std::move(run)), keep_(keep), notices_(&notices) {}

void CheckpointStore::save(Checkpoint snapshot, int64_t oldest_needed) {
  await_save();
  if (!is_present(run_->path() / checkpoints_name / step_name(snapshot.step))) own_steps_.insert(snapshot.step);
  const Retention retention{
      .keep = keep_, .oldest_needed = oldest_needed, .audited_step = snapshot.audited_step, .is_target = is_target_};
  saving_ = std::async(std::launch::async, save_and_prune, std::cref(*run_), std::move(snapshot), retention);
}

std::vector<CheckpointEvent> CheckpointStore::poll() {
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) await_save();
  return std::exchange(finished_, {});
}

std::vector<CheckpointEvent> CheckpointStore::finish() {
  await_save();
  return poll();
}

std::optional<Checkpoint> CheckpointStore::rollback_target(int64_t step) {
  await_save();
  run_->check();
  const auto is_target = [&](const Checkpoint& saved) { return is_target_(saved, step); };
  return find_checkpoint(run_->path() / checkpoints_name, {.accepts = is_target}, *notices_).checkpoint;
}

std::optional<int64_t> CheckpointStore::newest_up_to(int64_t step) {
  await_save();
  run_->check();
  const Found found = find_checkpoint(run_->path() / checkpoints_name, {.up_to = step}, *notices_);
  return found.checkpoint ? std::optional(found.checkpoint->step) : std::nullopt;
}

void CheckpointStore::abandon_after(int64_t step) {
  await_save();
  run_->within([&](const fs::path& run) {
    for (const SavedStep& saved : saved_steps(run / checkpoints_name)) {
      if (saved.step <= step) break;
      const fs::path place = move_into(saved.folder, run / checkpoints_name / abandoned_name);
      if (!own_steps_.contains(saved.step)) abandoned_.emplace(saved.step, place.filename());
    }
  });
}

void CheckpointStore::fall_back_on(int64_t step) {
  if (!abandoned_.contains(step)) return;
  run_->within([&](const fs::path& run) {
    write_file_atomically(run / checkpoints_name / abandoned_name / fallback_name, abandoned_.at(step).string() + '\n');
  });
}

void CheckpointStore::reinstate(int64_t step) {
  await_save();
  run_->within([&](const fs::path& run) {
    for (const auto& [saved_step, name] : abandoned_) {
      const fs::path from = run / checkpoints_name / abandoned_name / name;
      const fs::path to = run / checkpoints_name / step_name(saved_step);
      if (saved_step <= step && is_present(from) && !is_present(to)) move_path(from, to);
    }
  });
}

std::optional<int64_t> CheckpointStore::newest_of_worth(int64_t step, int64_t healthy_step) {
  await_save();
  const fs::path catalog = run_->path() / checkpoints_name;
  const std::vector<SavedStep> evaluated = evaluated_steps(catalog);
  const auto is_of_worth = [&](const Checkpoint& saved) {
    return saved.step <= step || is_target_(saved, healthy_step) ||
           (!evaluated.empty() && saved.step == evaluated.front().step);
  };
  const Found found = find_checkpoint(catalog, {.accepts = is_of_worth, .with_optimizer = false}, *notices_);
  return found.checkpoint ? std::optional(found.checkpoint->step) : std::nullopt;
}

void CheckpointStore::await_save() {
  if (saving_.valid()) finished_.push_back(saving_.get());
}

}  // namespace lockstep
