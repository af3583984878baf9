#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/observe/progress.hpp"

namespace lockstep {

/// Keeps one line of a live screen up to date. It draws on a thread of its own, so a step pays for a few stores, and
/// the line still changes while the run stands still. Any thread may call it.
class ProgressBar final : public Listener {
 public:
  /// `activity` tells what the run is doing, and is called on that thread when the run seems held up.
  ProgressBar(const Screen& screen, std::function<std::string()> activity);
  ~ProgressBar() override { hide(); }

  /// Follows starts and rollbacks, and hides at the end.
  void publish(const RunEvent& event) override;
  void count_step(const StepReport& report, int64_t epoch);
  /// Names work that keeps the run from its steps ("evaluating"), or with an empty text ends it.
  void set_pause(std::string_view reason);
  /// For good.
  void hide();

 private:
  using Clock = std::chrono::steady_clock;

  /// The work that was done by some moment. A rollback does not undo it.
  struct Mark {
    Clock::time_point time;
    int64_t steps = 0;
    int64_t samples = 0;
  };

  void run(const std::stop_token& token);
  Progress look();
  void note_loss(double loss);
  std::string why_waiting(double usual_step_s) const;
  void show(const Progress& progress) const;

  Screen screen_;
  std::function<std::string()> activity_;

  std::mutex state_mutex_;
  Progress progress_;
  std::vector<Metric> losses_;  ///< If there are several.
  Mark done_{.time = Clock::now()};
  std::deque<Mark> recent_;
  Clock::time_point last_change_ = done_.time;
  std::string pause_;
  std::vector<double> loss_means_;  ///< Each of `steps_in_a_mean_` steps, but for the last.
  int64_t steps_in_a_mean_ = 1;
  int64_t steps_in_last_mean_ = 0;

  std::mutex screen_mutex_;  ///< Apart, so that a terminal that blocks does not hold up a step.
  bool hidden_ = false;
  std::jthread thread_;
};

}  // namespace lockstep
