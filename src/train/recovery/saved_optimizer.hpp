#pragma once

// How the optimizer of a checkpoint compares with that of the job which takes it up.

#include <span>

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/optimizer/options.hpp"

namespace lockstep {

/// Refuses groups that give a tensor another type of optimizer than its saved state is of.
void check_same_optimizers(const RunIdentity& saved, const OptimizerOptions& now,
                           std::span<const Parameter> parameters);

/// Whether any tensor has a lower learning rate than it had.
bool lowers_a_rate(const RunIdentity& saved, const OptimizerOptions& now, std::span<const Parameter> parameters);

}  // namespace lockstep
