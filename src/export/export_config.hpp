#pragma once

#include "lockstep/core/json.hpp"
#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

/// The config.json that came with the initial weights.
Json original_config(const SavedRun& saved);

/// An export's config.json. A preset's has the keys that its original's library reads. Under "lockstep" are the step,
/// the model and the loss.
Json export_config(const SavedRun& saved);

}  // namespace lockstep
