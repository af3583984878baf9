#pragma once

#include "lockstep/checkpoint/checkpoint_store.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Whether the save after `step` may be a rollback's target, if its weights seem healthy.
bool may_be_target(const RunOptions& options, int64_t step);

/// Which saves a job on `setup` may roll back to. It holds no reference to `setup`.
TargetRule target_rule(const RunSetup& setup);

}  // namespace lockstep
