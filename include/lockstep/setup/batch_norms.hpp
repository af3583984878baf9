#pragma once

#include "lockstep/core/events.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Collective: refuses a batch norm that would get one value per channel in full batches on this many `ranks`. Its
/// output would be its bias, and no gradient would pass it. A run of edition 1 that leaves one sample over
/// for a pass of its own goes on as it began, with a warning to the leader's `notices`.
void check_batch_norms(World& world, const RunSetup& setup, int ranks, Listener& notices);

}  // namespace lockstep
