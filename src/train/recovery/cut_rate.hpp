#pragma once

#include "lockstep/checkpoint/run_folder.hpp"
#include "lockstep/core/events.hpp"

namespace lockstep {

/// The folder's ledger, which names the rate that was cut. One of format 1 did not, so that is the last job's.
RecoveryState ledger_of(const RunFolder& folder);

/// `ledger` for a job whose `optimizer.lr` is `rate`. A cut holds only for the rate that it was made to.
RecoveryState at_rate(RecoveryState ledger, double rate);

/// What a job that found `before`, and goes on with `now`, tells of its `rate`, if that was ever cut.
std::optional<Notice> describe_cut(const RecoveryState& before, const RecoveryState& now, double rate);

}  // namespace lockstep
