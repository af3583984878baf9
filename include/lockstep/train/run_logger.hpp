#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lockstep/checkpoint/held_folder.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/observe/metrics_file.hpp"
#include "lockstep/observe/progress_bar.hpp"
#include "lockstep/setup/summaries.hpp"
#include "lockstep/system/clock.hpp"

namespace lockstep {

/// Where a run's events go. Every rank publishes them, and the leader's reach the terminal and the run folder.
///
/// Only the leader can find the disk full, and between collectives it cannot act on that alone. So the failure is held
/// here, travels as a request to stop, and is raised on all ranks by `check`. That is for metrics.jsonl: a run can do
/// without the other logs and the report, so their failures are warnings. A folder that is deleted fails like a full
/// one.
class RunLogger final : public Listener {
 public:
  /// With a `screen`, a progress bar is shown there if it is live.
  RunLogger(World& world, Listener& terminal, const std::optional<Screen>& screen = {});

  /// On the leader, once the run folder is there. `setup` and `folder` must outlive the last event.
  void open(const RunSetup& setup, const HeldFolder& folder);
  /// On the leader, after `open`.
  const HeldFolder& folder() const { return *folder_; }
  /// An `EndEvent` also brings the report and the closing summary.
  void publish(const RunEvent& event) override;
  /// The same, with `cause` added in the run folder. The terminal gets that as the error.
  void publish_failure(const EndEvent& end, const Error& cause);
  /// For a job that is being aborted. Any thread may call it.
  void write_last_words(const EndEvent& end);

  /// Those that led to this job, which resumes from `step`. They are published with their cost, after the next step.
  void hold_restarts(std::vector<RestartEvent> restarts, int64_t step);

  /// For the bar, which follows every step, logged or not.
  void count_step(const StepReport& report, int64_t epoch);
  /// For as long as the result lives, the bar gives `reason` for standing still: "evaluating".
  [[nodiscard]] std::shared_ptr<void> pause_for(std::string_view reason);
  /// For good.
  void hide_bar() {
    if (bar_) bar_->hide();
  }

  /// Runs `write` on the leader, and holds its failure.
  void attempt(const std::function<void()>& write);
  bool has_failed() const { return failure_.has_value(); }
  /// Collective.
  void check();

 private:
  void publish(const RunEvent& shown, const RunEvent& recorded);
  void record(const RunEvent& event);
  void publish_restarts(bool has_trained);
  void tell_launcher(const RelayMessage& message) const;
  void tell_launcher_of(const RunEvent& event) const;
  /// Returns whether the folder is still this job's, and holds the failure if not. Tells of a move.
  bool watch_folder();
  /// Returns whether `write` succeeded, and warns if not.
  bool try_to_write(const std::function<void()>& write);

  World& world_;
  Listener& terminal_;
  std::optional<Screen> screen_;
  std::optional<ProgressBar> bar_;
  std::shared_ptr<void> bar_guard_;

  const HeldFolder* folder_ = nullptr;
  std::filesystem::path run_dir_;  ///< Where it was last seen.
  Stopwatch since_watching_;
  std::optional<MetricsFile> metrics_;
  std::atomic<bool> metrics_torn_ = false;
  std::vector<std::unique_ptr<Listener>> other_logs_;
  std::optional<ClosingSummary> closing_;
  std::vector<RestartEvent> restarts_;
  std::optional<Error> failure_;
};

}  // namespace lockstep
