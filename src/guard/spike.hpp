#pragma once

// A spike is measured against the median of recent steps. That alone would flag every hard batch once the loss is
// small, so the level has floors: what a model that knows nothing scores, and the gradients that this one learnt with.

#include <span>

#include "guard/state.hpp"
#include "lockstep/core/step_report.hpp"

namespace lockstep::guard {

/// Sets the opening level from steps on the initial weights, if any of them is finite.
void open_window(SpikeState& state, std::span<const StepReport> reports);
/// For a finite step that was no spike.
void join_window(Run& run, const StepReport& report);

Level usual_level(const Run& run);
/// Infinite while `usual` is unknown.
Level spike_limit(const Run& run, const Level& usual, int64_t step, int64_t samples);

}  // namespace lockstep::guard
