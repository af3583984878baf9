#pragma once

#include "launch/attempt.hpp"

namespace lockstep {

/// Runs the job on the hosts that `options` name, restarts it after a lost rank, and prints its error. Returns how the
/// last attempt ended.
Outcome supervise(const LaunchOptions& options, const SignalQueue& signals);

}  // namespace lockstep
