#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/setup/environment.hpp"

namespace lockstep {

struct TrainRequest {
  bool fresh = false;
  std::vector<std::string> drills;  ///< Each KIND@STEP[:RANK].
  bool profile = false;
};

/// Trains, or goes on from the run folder's newest good checkpoint. Returns `done` or `preempted`.
RunStatus train(const Environment& environment, const RunOptions& options, const TrainRequest& request);

/// Runs an incident's step again in one process, op by op, and tells the terminal what it finds.
void replay(const Environment& environment, const std::filesystem::path& folder);

}  // namespace lockstep
