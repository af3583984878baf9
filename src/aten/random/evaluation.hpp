#pragma once

#include <optional>

#include "lockstep/pt2/program.hpp"

namespace lockstep::aten {

/// Stochastic depth and other hand-written dropout have no flag to clear: `eval()` skips their code. This finds them by
/// their form, a random mask that multiplies a tensor and is divided by its mean, and turns them off. Other draws stay,
/// as a VAE's do under `eval()`. None if nothing was turned off.
std::optional<pt2::Graph> without_dropout_masks(const pt2::Graph& training);

}  // namespace lockstep::aten
