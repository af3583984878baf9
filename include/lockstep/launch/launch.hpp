#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

struct LaunchOptions {
  /// What each rank runs: an executable, and its arguments.
  std::vector<std::string> command;
  /// All of the launcher's own, as they were given. Under Slurm, it starts itself again with them.
  std::vector<std::string> arguments;

  /// A number, "auto", "cpu" or "gpu". Without it, a host gets as many ranks as it has slots, or else one.
  std::optional<std::string> ranks_per_host;
  /// How many of the hosts to take: a number, or "MIN:MAX" for a job that may go on with fewer.
  std::optional<std::string> host_count;
  std::vector<std::string> hosts;  ///< "name" or "name:slots"
  std::filesystem::path hostfile;
  bool standalone = false;  ///< Refuses any other host than this one.
  std::string interface;

  /// Without it, only a job with a range of hosts is restarted, for as long as that helps.
  std::optional<int> max_restarts;
  std::optional<double> join_timeout_s;  ///< How long to wait for enough hosts to answer.
  double start_timeout_s = 300;
  std::filesystem::path log_dir;
  bool tee = false;

  std::string handover;  ///< No flag: an encoded `Handover`, which the launcher sets for each start.
};

/// Runs the job under Open MPI's mpirun, restarts it after a lost rank, and returns its exit code. It takes over this
/// process's signals, and when it returns or throws, no process of the job is left.
int launch(const LaunchOptions& options);

/// If these are the arguments with which a launcher asks whether this host can join, answers and returns an exit code.
std::optional<int> answer_host_check(std::span<const std::string> arguments);

}  // namespace lockstep
