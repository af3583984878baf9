#pragma once

#include <chrono>

#include "lockstep/runtime/executor.hpp"
#include "lockstep/setup/run_setup.hpp"
#include "lockstep/train/run_logger.hpp"

namespace lockstep {

/// Tells the logger of each step, with a line of metrics for the first, the last, and every `train.log_every`.
class StepLog {
 public:
  using Clock = std::chrono::steady_clock;

  StepLog(const RunSetup& setup, RunLogger& logger) : setup_(setup), logger_(logger) {}

  void start() { last_line_ = Clock::now(); }
  void add(const StepReport& report, Clock::time_point finish);

 private:
  const RunSetup& setup_;
  RunLogger& logger_;
  int64_t steps_since_line_ = 0;
  Clock::time_point last_line_;
};

}  // namespace lockstep
