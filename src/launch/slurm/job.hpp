#pragma once

// What Slurm's variables tell a process about its job.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/environment.hpp"

namespace lockstep {

struct SlurmTask {
  std::string step;  ///< What the copies of one launcher have in common, as "JOB.STEP".
  int node = 0;      ///< As SLURM_NODEID.
  int local = 0;     ///< As SLURM_LOCALID.
};

struct SlurmJob {
  /// The nodes of this process's step, or outside one of the whole allocation, as in "n[1-4]". Empty for any of them.
  std::string nodelist;
  /// How many tasks the user has asked for on each of them.
  std::vector<int> tasks_per_node;
  /// Set if srun has started this command as each task of a step. A batch script and an interactive shell run it once.
  std::optional<SlurmTask> task;

  /// None outside an allocation.
  static std::optional<SlurmJob> find(const Variables& environment);
};

/// Whether this process descends from a batch script, with no srun in between.
bool is_batch_script(const Variables& environment);

/// Slurm's "2(x3),1" stands for 2, 2, 2 and 1.
std::vector<int> parse_tasks_per_node(std::string_view text);
std::string format_tasks_per_node(const std::vector<int>& tasks);

/// How many GPUs Slurm gives this process, less those that the user has hidden.
int gpus_on_node(const Variables& environment);

/// Whether the job has asked for its GPUs by task.
bool has_gpus_per_task(const Variables& environment);
/// Whether srun shows each task only its own.
bool binds_gpus(const Variables& environment);

/// The cores that srun has bound this node's tasks to, all together. Empty if it has not bound them.
std::vector<int> cores_on_node(const Variables& environment);

/// Keeps only the variables that say which job this is, and where its controller is. srun would take the others for
/// its options, and Open MPI would try to use Slurm by itself.
Variables without_slurms_options(Variables environment);

}  // namespace lockstep
