#pragma once

#include <optional>

#include "launch/layout.hpp"
#include "launch/rank_output.hpp"
#include "launch/signals.hpp"

namespace lockstep {

struct Outcome {
  int exit_code = 0;
  /// What went wrong, unless the ranks have said so themselves.
  std::optional<std::string> error;
  bool asked_to_stop = false;
  bool began_training = false;
};

/// Starts the job once, passes on its output and the signals, and returns when none of its processes is left.
Outcome run_attempt(const LaunchOptions& options, const JobLayout& layout, const SignalQueue& signals,
                    RankOutput& output);

}  // namespace lockstep
