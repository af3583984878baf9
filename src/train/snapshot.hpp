#pragma once

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/runtime/runtime.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// In host memory, so that training can go on while they are written. Those that checkpoints leave out are not copied.
StateDict copy_weights(const Runtime& runtime);
/// Such a copy, with the moving averages in place of the weights that have one.
StateDict with_averages(const Runtime& runtime, StateDict weights);

/// Whether a new best may wait in memory for the next save, since writing each would take longer than training.
bool may_hold_best(const RunSetup& setup);

/// The trainer's `state`, with a note that a request to stop cut short the evaluation of its step.
std::string with_evaluation_owed(const std::string& state);
/// Whether `saved` has that note. A resume then evaluates first.
bool owes_evaluation(const Checkpoint& saved);

}  // namespace lockstep
