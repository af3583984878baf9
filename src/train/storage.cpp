#include "lockstep/train/storage.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "lockstep/checkpoint/saved_weights.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/data_facts.hpp"
#include "lockstep/setup/evaluation_interval.hpp"
#include "lockstep/setup/full_ranks.hpp"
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
std::string with_todays_defaults(const std::string& saved, const RunSetup& setup) {
  const Config reread = Config::parse(saved, "the saved config");
  try {
    read_run_options(reread);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its files may have moved, but its defaults are filled in.
  }
  Json config = Json::parse(saved);
  add_missing_keys(config, reread.resolved());
  // The old default, which "auto" still stands for in such a run.
  if (Json& every = config["train"]["eval_every"]; keeps_old_interval(setup) && every == evaluation_interval(setup))
    every = "auto";
  return config.dump();
}

TensorOrigins origins_of(const Model& model) {
  TensorOrigins origins;
  for (const Parameter& parameter : model.parameters()) {
    if (parameter.origin) origins[parameter.name] = *parameter.origin;
  }
  return origins;
}

}  // namespace

Storage::Storage(World& world, RunLogger& logger, const RunSetup& setup, bool fresh)
    : world_(world), logger_(logger), setup_(setup) {
  const RunOptions& options = setup.options;
  on_leader(world_, "opening the run folder", [&] {
    folder_.emplace(
        RunFolderOptions{
            .path = options.run_dir,
            .fresh = fresh,
            .init_from = options.model.init_from,
            .archive = options.model.exported ? as_text(options.model.exported->archive->file().bytes()) : "",
            .checkpoints = options.checkpoint,
            .with_todays_defaults = [&setup](const std::string& saved) { return with_todays_defaults(saved, setup); }},
        logger_);
    folder_->checkpoints().set_target_rule(target_rule(setup));
  });
}

std::optional<Checkpoint> Storage::find_resume_point() {
  std::optional<Checkpoint> saved;
  on_leader(world_, "loading the checkpoint", [&] {
    saved = folder_->newest_checkpoint();
    if (saved) {
      RunIdentity before = saved->identity;
      before.config = with_todays_defaults(before.config, setup_);
      folder_->check_resume(before, setup_.identity);
      check_same_optimizers(before, setup_.options.optimizer, setup_.model.parameters());
      changes_ = changes_between(before, setup_.identity);
    } else {
      folder_->check_start(setup_.identity.config);
    }
    first_recovery_state_ = recovery_state_of(*folder_);
  });
  broadcast(world_, saved);
  broadcast(world_, first_recovery_state_);
  data_.check(world_, setup_, saved);
  first_step_ = saved ? saved->step : 0;
  recovery_ = at_rates(first_recovery_state_, setup_.options.optimizer);
  if (setup_.workload().has_audits(world_.size())) vouch_for(saved ? saved->audited_step.value_or(saved->step) : 0);
  reassure(first_step_);
  return saved;
}

StateDict Storage::initial_weights() {
  std::optional<std::filesystem::path> file;
  on_leader(world_, "finding the first weights", [&] { file = folder_->initial_weights(); });
  return make_initial_weights(world_, setup_, file, begun_ ? nullptr : &logger_);
}

void Storage::begin() {
  on_leader(world_, "preparing the run folder", [&] {
    folder_->begin(setup_.identity.config, origins_of(setup_.model));
    if (recovery_ != folder_->recovery()) folder_->record(recovery_);
    data_.begin();
    logger_.open(setup_, folder_->held());
  });
  if (const auto cut = describe_cut(first_recovery_state_, recovery_, setup_.options.optimizer.lr()))
    logger_.publish(*cut);
  begun_ = true;
  last_save_ = std::chrono::steady_clock::now();
}

void Storage::record(const RecoveryState& recovery) {
  recovery_ = recovery;
  logger_.attempt([&] { folder_->record(recovery); });
}

void Storage::hold(const std::function<Checkpoint()>& snapshot, int64_t oldest_needed) {
  const auto pause = logger_.pause_for("saving a checkpoint");
  on_leader(world_, "saving a checkpoint", [&] { held_ = snapshot(); });
  oldest_needed_ = oldest_needed;
}

void Storage::write_held() {
  on_leader(world_, "saving a checkpoint", [&] {
    if (held_) write(*std::exchange(held_, std::nullopt), oldest_needed_);
  });
}

void Storage::write(Checkpoint checkpoint, int64_t oldest_needed) {
  if (const auto& exported = setup_.options.model.exported) {
    checkpoint.model = as_state_dict(*exported, checkpoint.model);
    if (!checkpoint.average.empty()) checkpoint.average = as_state_dict(*exported, checkpoint.average);
  }
  if (audited_step_ && *audited_step_ < checkpoint.step) checkpoint.audited_step = audited_step_;
  checkpoint.identity = setup_.identity;
  checkpoint.state = with_full_ranks(checkpoint.state, ranks_, setup_.options.train);
  checkpoint.data = to_text(setup_.model.data());
  checkpoint.files = data_.files(world_, setup_);
  folder_->checkpoints().save(std::move(checkpoint), oldest_needed);
  last_save_ = std::chrono::steady_clock::now();
}

void Storage::poll() {
  logger_.attempt([this] { announce(folder_->checkpoints().poll()); });
}

void Storage::finish() {
  const auto pause = logger_.pause_for("saving a checkpoint");
  on_leader(world_, "saving a checkpoint", [&] { announce(folder_->checkpoints().finish()); });
  logger_.check();
}

void Storage::flush() {
  write_held();
  finish();
}

bool Storage::timed_save_due() const {
  const std::chrono::duration<double> interval(setup_.options.checkpoint.every_s);
  return world_.is_leader() && interval.count() > 0 && std::chrono::steady_clock::now() - last_save_ >= interval;
}

std::optional<Checkpoint> Storage::roll_back(int64_t step, const std::function<RecoveryState(int64_t)>& amend) {
  flush();
  std::optional<Checkpoint> target;
  on_leader(world_, "loading a checkpoint", [&] { target = folder_->checkpoints().rollback_target(step); });
  broadcast(world_, target);
  const int64_t to_step = target ? target->step : 0;
  recovery_ = amend(to_step);
  if (audited_step_) audited_step_ = std::min(*audited_step_, to_step);
  std::erase_if(held_audited_, [&](const Checkpoint& held) { return held.step > to_step; });
  on_leader(world_, "recording the rollback", [&] {
    folder_->roll_back(to_step, recovery_);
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
    RecoveryState recovery = *kept == first_step_ ? first_recovery_state_ : recovery_;
    recovery.drills = recovery_.drills;
    folder_->roll_back(*kept, recovery);
    logger_.publish(Notice{.text = fmt::format("The run is left at checkpoint {}.", step_name(*kept))});
  });
}

void Storage::vouch_for(int64_t step) {
  audited_step_ = step;
  audited_recovery_ = recovery_;
}

void Storage::hold_audited(const std::function<Checkpoint()>& snapshot, int64_t oldest_needed) {
  on_leader(world_, "keeping the audited state", [&] {
    held_audited_.clear();
    if (held_) held_audited_.push_back(*held_);
    if (!held_ || held_->step != audited_step_) held_audited_.push_back(snapshot());
  });
  oldest_needed_by_audited_ = oldest_needed;
}

int64_t Storage::return_to_audited(const std::function<std::string(int64_t)>& describe) {
  constexpr std::string_view purpose = "setting checkpoints aside";
  flush();
  std::string step;
  on_leader(world_, purpose, [&] {
    const int64_t saved_step = folder_->checkpoints().newest_up_to(audited_step_.value()).value_or(0);
    std::erase_if(held_audited_, [&](const Checkpoint& held) { return held.step <= saved_step; });
    const int64_t to_step = held_audited_.empty() ? saved_step : held_audited_.back().step;
    RecoveryState recovery = audited_recovery_;
    recovery.drills = recovery_.drills;
    recovery.actions.push_back(describe(to_step));
    folder_->roll_back(to_step, recovery);
    for (Checkpoint& held : std::exchange(held_audited_, {})) write(std::move(held), oldest_needed_by_audited_);
    step = std::to_string(to_step);
  });
  finish();
  const int64_t to_step = std::stoll(world_.broadcast_text(step, purpose));
  recovery_ = audited_recovery_;
  reassure(to_step);
  return to_step;
}

void Storage::explain_missing_save(int64_t step, std::string_view reason) {
  const std::string intact = reassurance_.empty() ? "" : reassurance_ + "\n  ";
  world_.set_reassurance(fmt::format("{}Step {} is not saved: {}", intact, step, reason.substr(0, reason.find('\n'))));
}

void Storage::announce(const std::vector<CheckpointEvent>& saves) {
  for (const CheckpointEvent& save : saves) {
    logger_.publish(save);
    reassure(save.step);
  }
}

void Storage::reassure(int64_t step) {
  reassurance_ = step > 0 ? fmt::format("Checkpoint {} is intact.", step_name(step)) : "";
  world_.set_reassurance(reassurance_);
}

}  // namespace lockstep
