#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct LaunchOptions {
  /// What each rank runs: an executable, and its arguments.
  std::vector<std::string> command;

  /// A number, "auto", "cpu" or "gpu". Without it, a host gets as many ranks as it has slots, or else one.
  std::optional<std::string> ranks_per_host;
  /// How many hosts to take: of `hosts`, of `hostfile`, or without either of the scheduler's allocation.
  std::optional<std::string> host_count;
  std::vector<std::string> hosts;  ///< "name" or "name:slots"
  std::filesystem::path hostfile;
  bool standalone = false;  ///< Refuses any other host than this one.
  std::string interface;

  int max_restarts = 0;
  double start_timeout_s = 300;
  std::filesystem::path log_dir;
  bool tee = false;
};

/// Runs the job under Open MPI's mpirun, restarts it after a lost rank, and returns its exit code. It takes over this
/// process's signals, and when it returns or throws, no process of the job is left.
int launch(const LaunchOptions& options);

}  // namespace lockstep
