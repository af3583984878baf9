#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/model/model.hpp"

namespace lockstep {

/// Sets each weight's `loss`, and returns `Model::loss_names`. Refuses a name that is none of the model's outputs.
std::vector<std::string> assign_losses(std::span<Parameter> parameters, std::span<const LossRule> rules,
                                       const ModelGraph& model, const LossOptions& loss);

/// Refuses a group that its loss sends no gradient to. `reached` says which parameters get one.
void check_losses_reach_groups(std::span<const Parameter> parameters, const std::vector<bool>& reached,
                               std::span<const LossRule> rules, const ModelGraph& model);

}  // namespace lockstep
