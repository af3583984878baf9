#pragma once

// Steps that are bad in themselves: those that are not finite, and spikes.

#include "guard/state.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/guard/guards.hpp"

namespace lockstep::guard {

GuardEvent nonfinite_finding(const Run& run, const StepReport& report, const Diagnosis& diagnosis);
GuardEvent spike_finding(const Run& run, const StepReport& report, const Level& usual, const Diagnosis& diagnosis);

/// Counts a bad step, and answers it as `policy` says.
GuardEvents answer_bad_step(Run& run, GuardPolicy policy, const GuardEvent& finding);
/// For an update that made a weight NaN or infinite.
GuardEvents answer_bad_weights(const Run& run, const Diagnosis& diagnosis);

}  // namespace lockstep::guard
