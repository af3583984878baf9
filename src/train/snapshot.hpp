#pragma once

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Whether a new best may wait in memory for the next save, since writing each would take longer than training.
bool may_hold_best(const RunSetup& setup);

/// The trainer's `state`, with a note that a request to stop cut short the evaluation of its step.
std::string with_evaluation_owed(const std::string& state);
/// Whether `saved` has that note. A resume then evaluates first.
bool owes_evaluation(const Checkpoint& saved);

}  // namespace lockstep
