#pragma once

#include "lockstep/core/step_report.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/runtime/runtime.hpp"
#include "train/task.hpp"

namespace lockstep {

/// Collective: finds where a step went wrong, by running it again op by op on the weights that it left untouched.
Diagnosis diagnose(World& world, Runtime& runtime, const Task& task, const StepReport& report);

/// Collective.
ReplicaHashes hash_replicas(World& world, const Runtime& runtime);

}  // namespace lockstep
