#pragma once

// What a range test's losses, by rising rate, say.

#include "lockstep/planning/range_test.hpp"

namespace lockstep {

/// Fewer say nothing.
inline constexpr size_t least_losses = 5;

/// Whether the latest losses are so far above the first that no higher rate is worth trying.
bool has_blown_up(const Curve& losses);

RateSuggestion suggest_rate(const Curve& losses);

/// Smoothed, and without the heights of the blow-up, which would flatten all the rest.
Curve as_plotted(const Curve& losses);

}  // namespace lockstep
