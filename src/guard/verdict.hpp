#pragma once

#include <optional>

#include "guard/state.hpp"
#include "lockstep/core/events.hpp"

namespace lockstep::guard {

/// `stopped_by` is the guard that ended the run, if one did.
EndEvent conclude(const Run& run, const std::optional<ProbeSummary>& probe, std::optional<GuardKind> stopped_by);

}  // namespace lockstep::guard
