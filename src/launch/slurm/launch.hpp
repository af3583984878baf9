#pragma once

#include "launch/signals.hpp"
#include "lockstep/launch/launch.hpp"

namespace lockstep {

/// Runs the job on the nodes of the Slurm allocation, and returns its exit code. None if there is no allocation.
std::optional<int> launch_under_slurm(const LaunchOptions& options, const SignalQueue& signals);

}  // namespace lockstep
