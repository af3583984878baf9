#pragma once

// Open MPI's daemon on this host, which is the parent of its ranks. On mpirun's own host, that is mpirun.

#include <sys/types.h>

#include <array>
#include <optional>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// When a job loses a host, the daemons end the other ranks by SIGTERM, and a second later by SIGKILL. That is too soon
/// for a save. So while this lives, a SIGTERM from the daemon suspends the daemon. It runs again when this is destroyed
/// or the process ends, however that happens. There is one at a time, and without a daemon it does nothing.
///
/// Slurm's SIGTERM also suspends a daemon that Slurm has started. It signals both at once, and the kernel drops the
/// daemon's SIGTERM if Slurm's is still pending.
class DaemonHold {
 public:
  /// What the daemon's SIGTERM stands for. On one host, it can only pass on a signal.
  enum class Cause { lost_host, stop_signal };

  explicit DaemonHold(Cause cause = Cause::lost_host);
  DaemonHold(const DaemonHold&) = delete;
  DaemonHold& operator=(const DaemonHold&) = delete;
  ~DaemonHold();

  /// For the handler of SIGTERM.
  static void note_sigterm(pid_t sender);
  /// For a lost host.
  static bool is_holding();

 private:
  Cause cause_;
  pid_t daemon_ = 0;
  std::optional<pid_t> slurmstepd_;
  std::array<Descriptor, 2> tripwire_;
};

/// For a rank that is about to end because its job has lost a host. The daemons go on waiting for each other across a
/// cut link. So a small child stays behind, and kills this one unless it ends by itself within a few seconds.
void end_daemon_if_stranded();

}  // namespace lockstep
