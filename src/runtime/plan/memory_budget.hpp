#pragma once

#include "lockstep/comm/world.hpp"
#include "runtime/plan/plans.hpp"

namespace lockstep {

/// Returns the smallest micro-batch for a rank with `share` samples in a step, and refuses a smaller one.
int64_t check_micro_batches(const Workload& workload, int64_t share);

/// Compiles the plans, or refuses if they need more memory than this rank has, and names a micro-batch that fits.
Plans compile_within_memory(const Model& model, const Workload& workload, const World& world, Backend& backend);

}  // namespace lockstep
