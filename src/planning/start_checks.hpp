#pragma once

#include "lockstep/setup/environment.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Collective: whether a job is training in the run folder, which it then says.
bool is_in_use(const Environment& environment, const RunOptions& options);

/// Collective: the checks of `check_start` that need no run folder.
StateDict check_start_elsewhere(const Environment& environment, const RunSetup& setup);

/// Collective: does what `train` does with the run folder, the first weights and the first batches, and writes nothing.
/// Returns the weights that it would load, if any.
StateDict check_start(const Environment& environment, const RunSetup& setup, bool fresh);

}  // namespace lockstep
