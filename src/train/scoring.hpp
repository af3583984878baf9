#pragma once

#include "lockstep/runtime/runtime.hpp"
#include "train/task.hpp"

namespace lockstep {

/// Collective: the model's loss and metrics on the task's `scored_data`. If the loss is not finite, warns of the cause.
EvalEvent score(World& world, Runtime& runtime, const Task& task, int64_t step, Listener& notices);

}  // namespace lockstep
