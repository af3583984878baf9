#pragma once

#include "lockstep/setup/environment.hpp"

namespace lockstep {

/// Collective. Refuses an exported model that is known to have lost something, such as a custom backward.
void check_export(const Environment& environment, const RunOptions& options);

/// Collective: as `Environment::open_device`, after `check_export`. If `save_model` has stored a sample, it runs that
/// on the device, in fp32, and refuses a model that lockstep does not compute as PyTorch did.
Device open_checked_device(const Environment& environment, const RunOptions& options);

}  // namespace lockstep
