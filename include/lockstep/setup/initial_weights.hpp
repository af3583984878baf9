#pragma once

#include "lockstep/core/events.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Collective: the weights of step 0, from the seed and then from `file`, which only the leader reads.
/// `notices`, if there is one, is told what the file held.
StateDict make_initial_weights(World& world, const RunSetup& setup, const std::optional<std::filesystem::path>& file,
                               Listener* notices);

}  // namespace lockstep
