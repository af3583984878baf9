#pragma once

#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "runtime/plan/plans.hpp"

namespace lockstep {

/// Those of the plans for training and evaluation, in the order of their first launches.
std::vector<SlowPath> slow_paths_of(const Plans& plans);

/// Collective. Ranks can differ in their hardware and in the sizes of their batches, and the slowest sets the pace.
std::vector<SlowPath> slow_paths_of_all_ranks(const Plans& plans, World& world);

}  // namespace lockstep
