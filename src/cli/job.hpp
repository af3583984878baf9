#pragma once

#include <functional>

#include "lockstep/comm/join.hpp"
#include "lockstep/setup/environment.hpp"

namespace lockstep {

using Job = std::function<ExitCode(const Environment&)>;
using ConfiguredJob = std::function<ExitCode(const Environment&, const RunOptions&)>;

/// Joins the job's other ranks and runs `job`. An error is printed once, and gives all ranks its exit code.
ExitCode run_job(const WorldOptions& options, Listener& terminal, const Job& job);

/// For a command that saves nothing, and whose standard output is its result alone.
ExitCode run_job(WorldOptions options, const Job& job);

/// For a command that takes a config.
ExitCode run_job(const std::function<RunOptions()>& load_options, Listener& terminal, const ConfiguredJob& job);

/// For a command that takes a config file, saves nothing, and whose standard output is its result alone.
ExitCode run_job(const std::string& config, std::span<const std::string> overrides, const ConfiguredJob& job);

/// Collective: the leader writes `text` to standard output.
void print_result(World& world, const std::string& text);

/// Those of --set, and then --run-dir.
std::vector<std::string> with_run_dir(std::vector<std::string> overrides, const std::optional<std::string>& run_dir);

}  // namespace lockstep
