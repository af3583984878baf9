#pragma once

#include <optional>

#include "guard/state.hpp"
#include "lockstep/core/events.hpp"

namespace lockstep::guard {

MissedClasses missed_classes(const EvalEvent& evaluation);
/// Whole sentences, with what to do. There must be a class.
std::string describe(const MissedClasses& missed, bool takes_class_weights);

/// `stopped_by` is the guard that ended the run, if one did.
EndEvent conclude(const Run& run, const std::optional<ProbeSummary>& probe, std::optional<GuardKind> stopped_by);

}  // namespace lockstep::guard
