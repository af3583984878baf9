#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/process.hpp"
#include "launch/signals.hpp"
#include "launch/slurm/job.hpp"

namespace lockstep {

/// Runs one of Slurm's short commands, and returns what it prints. Refuses if it fails.
std::string ask_slurm(const std::vector<std::string>& arguments);

/// `lockstep launch`, to which flags can be added.
std::vector<std::string> launcher_command();

/// Runs `command` once on each node of `job`, beside whatever else runs there.
Invocation srun_on_each_node(const SlurmJob& job, const std::vector<std::string>& command);

/// Tells the copies that `run_as_step` starts how many tasks the user has asked for on each node.
inline constexpr const char* tasks_variable = "LOCKSTEP_SLURM_TASKS";

/// Runs the launcher again, with `arguments`, as a step with a copy on each node. Passes on their output and the
/// signals, and returns the job's exit code. None if a signal has ended the step before it could start the job.
///
/// Slurm warns only steps of a preemption. And when it ends a job, a script without traps dies at once, and takes the
/// processes that it has started with it, while those of a step get KillWait seconds to save.
std::optional<int> run_as_step(const SlurmJob& job, const std::vector<std::string>& arguments,
                               const SignalQueue& signals);

/// The first of those copies reports to `run_as_step` by these. srun's own exit code would mix in that of a lost node,
/// and come only when Slurm has given that node up.
void report_step_started();
void report_step_ended(int exit_code);

}  // namespace lockstep
