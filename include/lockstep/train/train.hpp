#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/setup/environment.hpp"

namespace lockstep {

struct TrainRequest {
  bool fresh = false;
  std::vector<std::string> drills;  ///< Each KIND@STEP[:RANK].
  bool profile = false;
};

/// A scheduler's job. When it is requeued, it runs with the same arguments, of which `fresh` must count only once.
struct BatchJob {
  std::string id;
  bool was_requeued = false;
};

/// Trains, or goes on from the run folder's newest good checkpoint. Returns `done` or `preempted`.
RunStatus train(const Environment& environment, const RunOptions& options, const TrainRequest& request,
                const std::optional<BatchJob>& job = {});

/// Runs an incident's step again in one process, op by op, and tells the terminal what it finds.
void replay(const Environment& environment, const std::filesystem::path& folder);

}  // namespace lockstep
