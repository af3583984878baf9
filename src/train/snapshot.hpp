#pragma once

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/runtime/runtime.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// In host memory, so that training can go on while they are written. Those that checkpoints leave out are not copied.
StateDict copy_weights(const Runtime& runtime);
/// Such a copy, with the moving averages in place of the weights that have one.
StateDict with_averages(const Runtime& runtime, StateDict weights);

/// Whether a snapshot is so small that it costs little to take one, and to keep it in memory.
bool is_cheap_to_hold(const Model& model);
/// Whether a new best may wait in memory for the next save, since writing each would take longer than training.
bool may_hold_best(const RunSetup& setup);

/// What follows a step, in this order. A request to stop or a lost host can cut it short, and a resume then begins with
/// the part that is owed.
enum class Owed { examination, evaluation, ending, nothing };

/// The trainer's `state`, with a note of that.
std::string with_owed(const std::string& state, Owed owed);
Owed owed_by(const Checkpoint& saved);

}  // namespace lockstep
