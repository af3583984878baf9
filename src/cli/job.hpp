#pragma once

#include <functional>

#include "lockstep/comm/join.hpp"
#include "lockstep/train/commands.hpp"

namespace lockstep {

/// Joins the job's other ranks and runs `command`. An error is printed once, and gives all ranks its exit code.
ExitCode run_job(const WorldOptions& options, Listener& terminal,
                 const std::function<ExitCode(const Environment&)>& command);

}  // namespace lockstep
