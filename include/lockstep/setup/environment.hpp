#pragma once

#include <functional>
#include <optional>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/observe/screen.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// What a command is given to work with. Every command is collective, and a failure that all ranks know of is a
/// `SharedError`.
struct Environment {
  World& world;
  /// Hears every event, on the leader alone.
  Listener& terminal;
  /// Collective. It is called only once the config and the data have passed their checks.
  std::function<Device(const RunOptions&)> open_device;
  /// Where training may show a progress bar.
  std::optional<Screen> screen;
};

}  // namespace lockstep
