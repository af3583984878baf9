#pragma once

#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// Whether a sample's gradient depends on the others in its pass, as with a batch norm or a contrastive loss.
bool samples_interact(const RunOptions& options, const Model& model);

/// Collective. If the workload splits its batches, and the model's samples interact, it says what will differ.
void warn_of_interactions(World& world, const RunOptions& options, const Model& model, const Workload& workload,
                          int ranks, Listener& notices);

}  // namespace lockstep
