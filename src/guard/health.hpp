#pragma once

// Which weights a run may go back to. A collapse shows only some time after it happened, so it is not enough that a
// checkpoint seemed healthy when it was saved: a later report must have proved it, or a later state, healthy.

#include "guard/state.hpp"
#include "lockstep/core/step_report.hpp"

namespace lockstep::guard {

/// Whether nothing speaks against the present weights.
bool seems_healthy(const Run& run);

/// Whether a good step speaks for the weights that it started from.
bool proves_health(const Run& run, const StepReport& report);

}  // namespace lockstep::guard
