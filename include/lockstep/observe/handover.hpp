#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"

namespace lockstep {

/// What lockstep's launcher tells the ranks of the job so far. It goes through the ranks because the launcher's host
/// need not have the run folder.
struct Handover {
  static constexpr const char* variable = "LOCKSTEP_HANDOVER";

  /// How many ranks the job has when no host is missing.
  int full_ranks = 1;
  /// Those that no rank has logged yet. Their cost is still to be filled in.
  std::vector<RestartEvent> restarts;

  /// The host that has the run folder, if rank 0 is now on another.
  std::string folder_host;
  /// Whether the job has written to its run folder. Rank 0 must then find that very folder, by the next two.
  bool has_folder = false;
  std::string holder;      ///< How its lock is signed, if that is known.
  int64_t saved_step = 0;  ///< Of its newest checkpoint.

  std::string encode() const;
  /// From the environment. Without a launcher, it says nothing.
  static Handover receive();
};

/// Seconds since 1970, for times that pass between hosts.
double unix_time();

}  // namespace lockstep
