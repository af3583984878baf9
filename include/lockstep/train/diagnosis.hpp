#pragma once

#include <vector>

#include "lockstep/core/step_report.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/runtime/executor.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// The largest magnitudes that a sample may hold and not be to blame for a bad step.
struct SaneRange {
  std::vector<double> limits;  ///< By field. If it is empty, anything finite is sane.
};

/// Far beyond what nearly all of `typical` holds.
SaneRange sane_range(const Batch& typical, const Model& model);

/// Names no rank.
Diagnosis find_bad_samples(const Batch& batch, const Model& model, const SaneRange& sane);

/// Finds where a step went wrong: in its samples, or else by running it again op by op.
/// Collective for a step that was not applied. Behind one that was, the weights have moved on and another step may be
/// in flight, so each rank looks at all the samples by itself, and at nothing else.
Diagnosis diagnose(World& world, Runtime& runtime, const RunSetup& setup, const StepReport& report,
                   const SaneRange& sane);

/// Collective: a step's loss and gradients, without its update.
StepReport measure_step(Executor& executor, const Batch& batch);
/// Collective: one whole step, waited for.
StepReport run_step(Executor& executor, const Batch& batch, const StepRequest& request);

/// Collective. Of many frozen weights that no checkpoint holds, each check takes only some, in turn. `turn` counts the
/// checks so far.
ReplicaHashes hash_replicas(World& world, const Runtime& runtime, int64_t turn);
/// Local: one hash of this rank's weights, as the first such check would see them.
uint64_t hash_weights(World& world, const Runtime& runtime);

}  // namespace lockstep
