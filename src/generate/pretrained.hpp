#pragma once

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

/// Collective: the run that `choice` names, or else a Hugging Face folder or hub name as a run of no steps.
SavedRun open_run_or_model(const Environment& environment, const RunChoice& choice);

}  // namespace lockstep
