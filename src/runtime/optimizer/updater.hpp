#pragma once

#include <vector>

#include "runtime/optimizer/optimizer_state.hpp"
#include "runtime/step/routine.hpp"

namespace lockstep {

/// What an update works on.
struct UpdateSite {
  const Model& model;
  const FlatLayout& flat;
  const OptimizerOptions& optimizer;
  MemoryPlan& memory;
  Address weights;
  Address gradients;
  Address state;                      ///< The `ops::StepState`.
  std::vector<Address> group_states;  ///< By parameter group: the `ops::StepState` of its descent.
  Address effect;                     ///< The `ops::UpdateEffect`.
  std::vector<Address> written_ids;   ///< By group of sparse embeddings.
  bool leaves_changes = false;        ///< In place of the dense gradients.
};

/// Adds the update of this rank's weights and of the running statistics, which follows the decision.
void plan_update(const UpdateSite& site, const OptimizerState& state, Routine& out);

}  // namespace lockstep
