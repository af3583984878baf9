#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace lockstep {

/// As Slurm's commands take it: "123", or for one task of an array "123_4". None outside a job.
std::optional<std::string> slurm_job_id();

/// Whether this job has run before.
bool slurm_job_was_requeued();

/// Of training that a signal has stopped.
struct EarlyStop {
  bool warned = false;  ///< It was SIGUSR1, which `sbatch --signal=USR1@SECONDS` sends before the time limit.
  std::optional<int64_t> first_step;  ///< 0, or the step resumed from. None if training has not begun.
  int64_t saved_step = 0;             ///< The one that it would resume from.
};

/// Requeues a batch job that is preempted or out of time, unless it has --no-requeue or is getting nowhere. A failure
/// is a warning.
void requeue_if_due(const EarlyStop& stop);

/// Runs `lockstep ARGUMENTS` as a job step, to its exit code, if a batch script calls it directly. Slurm would kill it
/// unsaved as soon as the script's shell has died of SIGTERM.
std::optional<int> leave_batch_script(std::span<const std::string> arguments);

/// If these arguments of the launcher are those that it gives its own helpers, runs that helper to its exit code.
std::optional<int> run_slurm_helper(std::span<const std::string> arguments);

}  // namespace lockstep
