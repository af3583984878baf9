#pragma once

#include "lockstep/core/events.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Says how the data was read, and warns of what the run may do, but probably does by mistake.
void tell_of(const RunSetup& setup, Listener& listener);

}  // namespace lockstep
