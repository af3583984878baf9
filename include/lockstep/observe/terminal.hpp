#pragma once

#include <chrono>
#include <cstdio>

#include "lockstep/core/events.hpp"
#include "lockstep/observe/screen.hpp"

namespace lockstep {

/// Lines for a person: progress on `out`; warnings and the guards' actions on standard error. On a live screen, steps
/// and saves are left to the `ProgressBar`. No text of an event reaches the screen with a control character.
class Terminal final : public Listener {
 public:
  explicit Terminal(std::FILE* out = stdout) : out_(out) {}

  void publish(const RunEvent& event) override;

 private:
  using Clock = std::chrono::steady_clock;

  void show(const StartEvent& start);
  void show(const StepEvent& step);
  void show(const EvalEvent& evaluation);
  void show(const GuardEvent& guard);
  void show(const CheckpointEvent& checkpoint) const;
  void show(const RestartEvent& restart) const;
  void show(const EndEvent& end) const;
  void show(const Details& /*details*/) const {}
  void show(const Notice& notice) const;

  Screen out_;
  Screen errors_{stderr};
  int64_t total_steps_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point next_step_line_;
  bool guards_silent_ = true;  ///< As far as this job knows, over the whole run.
  EvalEvent last_evaluation_;
};

}  // namespace lockstep
