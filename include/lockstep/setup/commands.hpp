#pragma once

// What the command line can ask for. Each is collective, and each failure that all ranks know of is a `SharedError`.

#include <functional>
#include <string>
#include <vector>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/observe/screen.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// What a command is given to work with.
struct Environment {
  World& world;
  /// Hears every event, on the leader alone.
  Listener& terminal;
  /// Collective. It is called only once the config and the data have passed their checks.
  std::function<Device(const RunOptions&)> open_device;
  /// Where training may show a progress bar.
  std::optional<Screen> screen;
};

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
