#pragma once

#include "lockstep/setup/environment.hpp"

namespace lockstep {

/// Collective: the back end and the communicator that the config asks for. This is the one place that names them.
Device open_device(World& world, const RunOptions& options, Listener& terminal);

/// Undoes the binding that the CPU back end's OpenMP makes as it loads. Call it before starting threads or ranks.
void unpin_from_first_core();

}  // namespace lockstep
