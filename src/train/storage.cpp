#include "lockstep/train/storage.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/data_facts.hpp"
#include "lockstep/setup/evaluation_interval.hpp"
#include "lockstep/setup/initial_weights.hpp"
#include "train/recovery/cut_rate.hpp"
#include "train/recovery/rollback_targets.hpp"
#include "train/recovery/saved_optimizer.hpp"

namespace lockstep {
namespace {

void add_missing_keys(Json& saved, const Json& complete) {
  if (saved.is_array() && complete.is_array()) {
    for (size_t i = 0; i < std::min(saved.size(), complete.size()); ++i) add_missing_keys(saved[i], complete[i]);
  } else if (saved.is_object() && complete.is_object()) {
    for (const auto& entry : complete.items()) {
      if (!saved.contains(entry.key())) saved[entry.key()] = entry.value();
      add_missing_keys(saved[entry.key()], entry.value());
    }
  }
}

/// An option that is newer than the checkpoint must not count as a change while it is at its default.
std::string with_todays_defaults(const std::string& saved, const RunSetup& task) {
  const Config reread = Config::parse(saved, "the saved config");
  try {
    read_run_options(reread);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its files may have moved, but its defaults are filled in.
  }
  Json config = Json::parse(saved);
  add_missing_keys(config, reread.resolved());
  // The old default, which "auto" still stands for in such a run.
  if (Json& every = config["train"]["eval_every"]; keeps_old_interval(task) && every == evaluation_interval(task))
    every = "auto";
  return config.dump();
}

}  // namespace

Storage::Storage(World& world, RunLogger& journal, const RunSetup& task, bool fresh)
    : world_(world), journal_(journal), task_(task) {
  const RunOptions& options = task.options;
  on_leader(world_, "opening the run folder", [&] {
    folder_.emplace(
        RunFolderOptions{
            .path = options.run_dir,
            .fresh = fresh,
            .init_from = options.model.init_from,
            .checkpoints = options.checkpoint,
            .with_todays_defaults = [&task](const std::string& saved) { return with_todays_defaults(saved, task); }},
        journal_);
    folder_->checkpoints().set_target_rule(target_rule(task));
  });
}

std::optional<Checkpoint> Storage::find_resume_point() {
  std::optional<Checkpoint> saved;
  on_leader(world_, "loading the checkpoint", [&] {
    saved = folder_->newest_checkpoint();
    if (saved) {
      RunIdentity before = saved->identity;
      before.config = with_todays_defaults(before.config, task_);
      folder_->check_resume(before, task_.identity);
      check_same_optimizers(before, task_.options.optimizer, task_.model.parameters());
      changes_ = changes_between(before, task_.identity);
    } else {
      folder_->check_start(task_.identity.config);
    }
    first_ledger_ = ledger_of(*folder_);
  });
  share(world_, saved);
  share(world_, first_ledger_);
  data_.check(world_, task_, saved);
  first_step_ = saved ? saved->step : 0;
  ledger_ = at_rates(first_ledger_, task_.options.optimizer);
  reassure(first_step_);
  return saved;
}

std::vector<HostTensor> Storage::initial_weights() {
  std::optional<std::filesystem::path> file;
  on_leader(world_, "finding the first weights", [&] { file = folder_->initial_weights(); });
  return make_initial_weights(world_, task_, file, begun_ ? nullptr : &journal_);
}

void Storage::begin() {
  on_leader(world_, "preparing the run folder", [&] {
    folder_->begin(task_.identity.config);
    if (ledger_ != folder_->ledger()) folder_->record(ledger_);
    data_.begin();
    journal_.open(task_, folder_->held());
  });
  if (const auto cut = describe_cut(first_ledger_, ledger_, task_.options.optimizer.lr())) journal_.publish(*cut);
  begun_ = true;
  last_save_ = std::chrono::steady_clock::now();
}

void Storage::record(const RecoveryState& ledger) {
  ledger_ = ledger;
  journal_.attempt([&] { folder_->record(ledger); });
}

void Storage::hold(const std::function<Checkpoint()>& snapshot, int64_t oldest_needed) {
  const auto pause = journal_.pause_for("saving a checkpoint");
  on_leader(world_, "saving a checkpoint", [&] { held_ = snapshot(); });
  oldest_needed_ = oldest_needed;
}

void Storage::write_held() {
  on_leader(world_, "saving a checkpoint", [&] {
    if (!held_) return;
    Checkpoint checkpoint = *std::exchange(held_, std::nullopt);
    checkpoint.identity = task_.identity;
    checkpoint.data = to_text(task_.model.data());
    checkpoint.files = data_.files(world_, task_);
    folder_->checkpoints().save(std::move(checkpoint), oldest_needed_);
    last_save_ = std::chrono::steady_clock::now();
  });
}

void Storage::poll() {
  journal_.attempt([this] { announce(folder_->checkpoints().poll()); });
}

void Storage::finish() {
  const auto pause = journal_.pause_for("saving a checkpoint");
  on_leader(world_, "saving a checkpoint", [&] { announce(folder_->checkpoints().finish()); });
  journal_.check();
}

void Storage::flush() {
  write_held();
  finish();
}

bool Storage::timed_save_due() const {
  const std::chrono::duration<double> interval(task_.options.checkpoint.every_s);
  return world_.is_leader() && interval.count() > 0 && std::chrono::steady_clock::now() - last_save_ >= interval;
}

std::optional<Checkpoint> Storage::roll_back(int64_t step, const std::function<RecoveryState(int64_t)>& amend) {
  flush();
  std::optional<Checkpoint> target;
  on_leader(world_, "loading a checkpoint", [&] { target = folder_->checkpoints().rollback_target(step); });
  share(world_, target);
  const int64_t to_step = target ? target->step : 0;
  ledger_ = amend(to_step);
  on_leader(world_, "recording the rollback", [&] {
    folder_->roll_back(to_step, ledger_);
    if (!target) folder_->checkpoints().fall_back_on(first_step_);
  });
  reassure(to_step);
  return target;
}

void Storage::give_up(std::optional<int64_t> healthy_step) {
  flush();
  on_leader(world_, "setting checkpoints aside", [&] {
    if (first_step_ == 0) return;
    CheckpointStore& store = folder_->checkpoints();
    store.reinstate(first_step_);
    const std::optional<int64_t> kept = healthy_step ? store.newest_of_worth(first_step_, *healthy_step) : std::nullopt;
    if (!kept) return;
    // If nothing is left of this job's steps, its cuts to the rate must not slow a later job with better settings.
    RecoveryState ledger = *kept == first_step_ ? first_ledger_ : ledger_;
    ledger.drills = ledger_.drills;
    folder_->roll_back(*kept, ledger);
    journal_.publish(Notice{.text = fmt::format("The run is left at checkpoint {}.", step_name(*kept))});
  });
}

void Storage::announce(const std::vector<CheckpointEvent>& saves) {
  for (const CheckpointEvent& save : saves) {
    journal_.publish(save);
    reassure(save.step);
  }
}

void Storage::reassure(int64_t step) {
  world_.set_reassurance(step > 0 ? fmt::format("Checkpoint {} is intact.", step_name(step)) : "");
}

}  // namespace lockstep
