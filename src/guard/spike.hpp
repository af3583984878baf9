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
/// `spike_limit` counts on this many targets. A batch with fewer gets wider limits.
double ordinary_targets(int64_t samples);
/// How many times its limit the loss or the gradient norm is, whichever is more. Over 1 is a spike.
double excess_of(const StepReport& report, const Level& limit);
/// The run's recurrence, with one more spike at `step`.
Recurrence recurrence_with(const Run& run, int64_t step);
/// The most gradient norm with which to apply a spike that its samples caused.
double clipped_norm(const Run& run, const StepReport& spike, double excess);

}  // namespace lockstep::guard
