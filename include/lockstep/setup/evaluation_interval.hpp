#pragma once

#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Whether "auto" is 500 steps, as it was when a run of edition 1 began. Its patience counts in those.
bool keeps_old_interval(const RunSetup& setup);

/// The steps between evaluations, or 0 for the end alone: `train.eval_every`, with "auto" worked out.
int64_t evaluation_interval(const RunSetup& setup);

/// The steps without a new lowest loss that `train.patience` waits at least, however often "auto" evaluates.
int64_t least_patient_steps(const RunSetup& setup);

}  // namespace lockstep
