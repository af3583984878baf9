#pragma once

// srun starts a copy of the launcher as each task of a step. The first copy leads: it runs the job. The others run
// Open MPI's daemons for it, and end with its exit code.
//
// Each copy listens at a secret address, which it tells only to its own user on its own node. The leader fetches the
// addresses by a short step of their own, so it is Slurm that vouches for it.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launch/signals.hpp"
#include "launch/slurm/job.hpp"
#include "lockstep/launch/launch.hpp"
#include "lockstep/watchdog/channel.hpp"

namespace lockstep {

/// What a copy tells the leader of itself.
struct Copy {
  int node = 0;
  int local = 0;
  std::string node_name;  ///< Slurm's, which need not be the host's.
  std::string host_name;
  int gpus = 0;
  size_t command_hash = 0;
  std::string address;  ///< Empty if it cannot listen.
};

/// The other copies, as the leader sees them.
class Followers {
 public:
  /// Waits for all of them, unless a signal asks to stop first. Refuses those with another command than `options`.
  void gather(const SlurmJob& job, const LaunchOptions& options, const SignalQueue& signals);

  /// The first copy of each node, from the leader on.
  std::vector<Copy> nodes() const;
  /// Has those that were reached exit with `exit_code`.
  void dismiss(int exit_code);

 private:
  std::vector<Copy> copies_;
  std::vector<Channel> channels_;
};

/// Serves the leader until it is done, and returns the job's exit code.
int follow_leader(const SlurmJob& job, const LaunchOptions& options, const SignalQueue& signals);

/// The launcher's flag for `list_copies`.
inline constexpr std::string_view list_copies_flag = "--list-copies";

/// Prints a line for each follower on this node. Takes the step, its tasks per node, and how many seconds to wait.
int list_copies(std::span<const std::string> arguments);

}  // namespace lockstep
