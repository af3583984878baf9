#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "launch/layout.hpp"
#include "launch/process.hpp"

namespace lockstep {

/// What one start of mpirun needs besides the user's options.
struct MpirunSetting {
  JobLayout layout;
  std::string monitor_address;
  std::filesystem::path scratch;  ///< A folder for the job's temporary files.
  Variables environment;          ///< The user's. What it sets for Open MPI wins over the launcher's defaults.
};

/// Refuses limits under which Open MPI cannot start several ranks.
void require_room_for_mpi();

/// Those of the mpirun that `mpirun_command` starts.
MpiSettings user_settings();

/// The command has mpirun tag each rank's output, for `RankOutput`.
Invocation mpirun_command(const LaunchOptions& options, const MpirunSetting& setting);

/// What mpirun itself has printed, as indented lines, without its notices that some rank has ended.
std::string mpirun_complaints(std::string_view printed);

}  // namespace lockstep
