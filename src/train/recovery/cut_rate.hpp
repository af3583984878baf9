#pragma once

#include "lockstep/checkpoint/run_folder.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/optimizer/options.hpp"

namespace lockstep {

/// The folder's recovery state, which names the rate that was cut. One of format 1 did not, so that is the last job's.
RecoveryState recovery_state_of(const RunFolder& folder);

/// Notes the rates that `recovery`'s cut is made to.
void note_cut_rates(RecoveryState& recovery, const OptimizerOptions& optimizer);

/// `recovery` for a job with this optimizer. A cut holds only for the rates that it was made to.
RecoveryState at_rates(RecoveryState recovery, const OptimizerOptions& optimizer);

/// What a job that found `before`, and goes on with `now`, tells of its `rate`, if that was ever cut.
std::optional<Notice> describe_cut(const RecoveryState& before, const RecoveryState& now, double rate);

}  // namespace lockstep
