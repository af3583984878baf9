#pragma once

#include "lockstep/guard/evidence.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// What the guards need to know of a task.
RunFacts run_facts(const RunSetup& setup);

}  // namespace lockstep
