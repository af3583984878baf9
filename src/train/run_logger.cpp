#include "lockstep/train/run_logger.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/core/shell.hpp"
#include "lockstep/observe/handover.hpp"
#include "lockstep/observe/report.hpp"
#include "lockstep/observe/tensorboard.hpp"
#include "lockstep/setup/broadcast.hpp"

namespace lockstep {

namespace fs = std::filesystem;

RunLogger::RunLogger(World& world, Listener& terminal, const std::optional<Screen>& screen)
    : world_(world), terminal_(terminal), screen_(screen) {
  if (!world.is_leader() || !screen || !screen->is_live()) return;
  bar_.emplace(*screen, [&world] { return world.activity(); });
  bar_guard_ = world.on_abort([this](const Error& /*error*/) { hide_bar(); });
}

void RunLogger::open(const RunSetup& setup, const HeldFolder& folder) {
  folder_ = &folder;
  run_dir_ = setup.options.run_dir;
  // Each opens its file at once, which then moves with the folder.
  metrics_.emplace(folder.path() / MetricsFile::name);
  try_to_write([&] { other_logs_.push_back(std::make_unique<TensorBoardFile>(folder.path() / "tensorboard")); });
  try_to_write([&] { other_logs_.push_back(std::make_unique<DetailsFile>(folder.path() / DetailsFile::name)); });
  closing_.emplace(setup);
  // If this rank is killed, the launcher writes the report.
  tell_launcher(RunFolderNote{.path = fs::absolute(folder.path()), .holder = folder.holder()});
}

void RunLogger::tell_launcher(const RelayMessage& message) const {
  if (screen_ && screen_->is_relayed()) screen_->write(encode_line(message));
}

void RunLogger::tell_launcher_of(const RunEvent& event) const {
  const auto tell = [&](Milestone::Kind kind, int64_t step) { tell_launcher(Milestone{.kind = kind, .step = step}); };
  if (const auto* start = std::get_if<StartEvent>(&event)) tell(Milestone::saved, start->step);
  if (const auto* saved = std::get_if<CheckpointEvent>(&event)) tell(Milestone::saved, saved->step);
  if (const auto* guard = std::get_if<GuardEvent>(&event); guard != nullptr && guard->to_step) {
    tell(Milestone::saved, *guard->to_step);
  }
  if (const auto* restart = std::get_if<RestartEvent>(&event)) tell(Milestone::logged_restart, restart->step);
  if (const auto* end = std::get_if<EndEvent>(&event)) tell(Milestone::ended, end->step);
}

void RunLogger::hold_restarts(std::vector<RestartEvent> restarts, int64_t step) {
  restarts_ = std::move(restarts);
  // The survivors' last words may not have reached the launcher, which then has only heartbeats to go by.
  if (metrics_ && restarts_.size() == 1 && restarts_.front().lost_after_step > 0) {
    restarts_.front().lost_after_step = metrics_->earlier_end().value_or(restarts_.front().lost_after_step);
  }
  for (RestartEvent& restart : restarts_) {
    restart.step = step;
    restart.lost_after_step = std::max(restart.lost_after_step, step);
  }
}

void RunLogger::publish_restarts(bool has_trained) {
  for (RestartEvent& restart : std::exchange(restarts_, {})) {
    if (has_trained) restart.seconds = std::max(unix_time() - restart.time, 0.0);
    publish(restart);
  }
}

bool RunLogger::watch_folder() {
  since_watching_ = {};
  bool is_own = false;
  attempt([&] {
    folder_->check();
    is_own = true;
  });
  if (!is_own || !folder_->has_moved() || folder_->path() == run_dir_) return is_own;
  run_dir_ = folder_->path();
  terminal_.publish(Notice{.text = fmt::format("the run folder has been moved, and the job goes on in {}.\n  To resume "
                                               "it later, give --run-dir {}.",
                                               run_dir_.string(), as_argument(run_dir_)),
                           .warning = true});
  return true;
}

void RunLogger::publish(const RunEvent& event) { publish(event, event); }

void RunLogger::publish_failure(const EndEvent& end, const Error& cause) {
  EndEvent explained = end;
  explained.summary = fmt::format("{}\n{}", cause.what(), end.summary);
  publish(end, explained);
}

void RunLogger::publish(const RunEvent& shown, const RunEvent& recorded) {
  if (!world_.is_leader()) return;
  const auto* end = std::get_if<EndEvent>(&shown);
  if (end != nullptr) publish_restarts(/*has_trained=*/false);
  if (bar_) bar_->publish(shown);
  terminal_.publish(shown);
  if (!metrics_ || !watch_folder()) return;
  record(recorded);
  tell_launcher_of(shown);
  closing_->publish(shown);
  if (end == nullptr) return;
  world_.advance("writing the report");
  const bool has_report =
      !metrics_torn_ && try_to_write([&] { folder_->within([](const fs::path& run) { write_report(run); }); });
  terminal_.publish(closing_->after(*end, folder_->path(), has_report));
}

void RunLogger::record(const RunEvent& event) {
  if (metrics_torn_) return;
  attempt([&] {
    // A line after a half-written one would leave that in the middle of the file, where nothing mends it.
    metrics_torn_ = true;
    metrics_->publish(event);
    metrics_torn_ = false;
    std::erase_if(other_logs_, [&](const auto& log) { return !try_to_write([&] { log->publish(event); }); });
  });
}

bool RunLogger::try_to_write(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const Error& error) {
    terminal_.publish(Notice{.text = fmt::format("{}. This job does without it.", error.what()), .warning = true});
    return false;
  }
}

void RunLogger::write_last_words(const EndEvent& end) {
  if (!metrics_ || metrics_torn_) return;
  try {
    folder_->within([&](const fs::path& run) {
      metrics_->publish(end);
      tell_launcher_of(end);
      write_report(run);
    });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job is already ending, with a more telling error.
  }
}

void RunLogger::count_step(const StepReport& report, int64_t epoch) {
  if (!restarts_.empty()) publish_restarts(/*has_trained=*/true);
  if (bar_) bar_->count_step(report, epoch);
  if (metrics_ && since_watching_.seconds() > 1) watch_folder();
}

std::shared_ptr<void> RunLogger::pause_for(std::string_view reason) {
  if (!bar_) return nullptr;
  bar_->set_pause(reason);
  return {this, [](RunLogger* logger) { logger->bar_->set_pause({}); }};
}

void RunLogger::attempt(const std::function<void()>& write) {
  if (!world_.is_leader()) return;
  try {
    write();
  } catch (const Error& error) {
    if (!failure_) failure_ = error;
  }
}

void RunLogger::check() {
  on_leader(world_, "checking the run folder", [&] {
    if (failure_) throw Error(*failure_);
  });
}

}  // namespace lockstep
