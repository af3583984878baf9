#pragma once

#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "runtime/plan/compiled_passes.hpp"

namespace lockstep {

/// Those of the passes for training and evaluation, in the order of their first launches.
std::vector<SlowPath> slow_paths_of(const CompiledPasses& passes);

/// Collective. Ranks can differ in their hardware and in the sizes of their batches, and the slowest sets the pace.
std::vector<SlowPath> slow_paths_of_all_ranks(const CompiledPasses& passes, World& world);

}  // namespace lockstep
