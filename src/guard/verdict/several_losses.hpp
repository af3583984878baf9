#pragma once

// Several losses may pull against each other, as a GAN's do. A flat or rising loss is then no fault, and a falling one
// no progress. So only a breakdown gets a verdict.

#include <string>

#include "guard/verdict/ending.hpp"

namespace lockstep::guard {

/// For a run that no guard has stopped, and whose weights have moved.
Verdict verdict_on_several_losses(const Run& run, const Ending& ending);

/// Whole sentences. There must have been an ordinary step.
std::string figures_of_several_losses(const Run& run);

}  // namespace lockstep::guard
