#pragma once

#include "launch/attempt/outcome.hpp"
#include "launch/layout.hpp"
#include "launch/rank_output.hpp"
#include "launch/signals.hpp"

namespace lockstep {

/// Starts the job once, passes on its output and the signals, and returns when none of its processes is left.
Outcome run_attempt(const LaunchOptions& options, const JobLayout& layout, const SignalQueue& signals,
                    RankOutput& output);

}  // namespace lockstep
