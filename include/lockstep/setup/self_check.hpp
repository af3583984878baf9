#pragma once

#include "lockstep/setup/environment.hpp"

namespace lockstep {

/// Refuses an open archive that is known to have lost something of its module, such as a custom backward.
void check_export(ExportedOptions& exported);

/// Collective: as `Environment::open_device`. If the model is an archive with a sample from `save_model`, it first runs
/// that on the device, in fp32, and refuses a model that lockstep does not compute as PyTorch did.
Device open_checked_device(const Environment& environment, const RunOptions& options);

}  // namespace lockstep
