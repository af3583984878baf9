#pragma once

#include "lockstep/setup/environment.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Collective: fills in how samples are prepared, where the config is silent. `data.train` follows the folder of
/// `model.init_from`, or the run's copy of it, and `data.eval` follows `data.train`. Refuses what cannot be followed.
RunOptions with_preprocessing(const Environment& environment, RunOptions options, bool fresh);

/// Collective: the run that `train` starts, or goes on with.
RunSetup open_training_setup(const Environment& environment, const RunOptions& options, bool fresh);

}  // namespace lockstep
