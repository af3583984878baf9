#pragma once

#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Finds the mistyped targets that would make up all of the evaluation loss: they are outliers among the evaluation
/// data, and far beyond what training has too. If the spike guard recovers, takes them out of `task.data.eval`, with a
/// warning.
void set_evaluation_outliers_aside(RunSetup& setup);

}  // namespace lockstep
