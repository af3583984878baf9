#include "lockstep/checkpoint/checkpoint_store.hpp"

#include <chrono>
#include <utility>

#include "checkpoint/catalog.hpp"
#include "checkpoint/disk.hpp"
#include "checkpoint/format.hpp"
#include "checkpoint/retention.hpp"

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

CheckpointEvent save_and_prune(const fs::path& catalog, Checkpoint snapshot, const Retention& retention) {
  CheckpointEvent event{.step = snapshot.step};
  try {
    event.path = add_checkpoint(catalog, std::move(snapshot)).string();
  } catch (const Error& error) {
    if (error.code() != ExitCode::storage) throw;
    fail(ExitCode::storage,
         "step {} could not be saved: {}\n  Earlier checkpoints are intact. Free some space, or make the folder "
         "writable, and run the same command to go on.",
         event.step, error.what());
  }
  prune(catalog, retention);
  return event;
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

CheckpointStore::CheckpointStore(fs::path folder, int64_t keep, Listener& notices)
    : folder_(std::move(folder)), keep_(keep), notices_(&notices) {}

void CheckpointStore::save(Checkpoint snapshot, int64_t oldest_needed) {
  await_save();
  saving_ = std::async(std::launch::async, save_and_prune, folder_, std::move(snapshot),
                       Retention{.keep = keep_, .oldest_needed = oldest_needed});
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
  return find_checkpoint(folder_, {.up_to = step, .targets_only = true}, *notices_).checkpoint;
}

void CheckpointStore::abandon_after(int64_t step) {
  await_save();
  for (const SavedStep& saved : saved_steps(folder_)) {
    if (saved.step > step) move_into(saved.folder, folder_ / "abandoned");
  }
}

void CheckpointStore::await_save() {
  if (saving_.valid()) finished_.push_back(saving_.get());
}

}  // namespace lockstep
