#pragma once

// How a run ends: what its verdict is drawn from, and the figures that say so.

#include <optional>
#include <string>

#include "guard/state.hpp"

namespace lockstep::guard {

/// Fewer steps show no trend at all.
inline constexpr int64_t steps_to_judge = 10;
/// In fewer steps, a loss that seems flat may only be noisy.
inline constexpr int64_t steps_to_converge = 50;

/// The quarters of the run, counted from its end.
struct Ending {
  Moments first;
  Moments earlier;
  Moments before;
  Moments last;
  Moments lead;  ///< The first three quarters of `last`,
  Moments tail;  ///< and the rest.
  std::optional<LayerHealth> sick_layer;
  int64_t probe_step = 0;
};

enum class Rise { none, within_noise, likely, certain };

struct Climb {
  Rise rise = Rise::none;
  double from = 0;
  double to = 0;
};

Ending ending_of(const LossCurve& curve, const std::optional<ProbeSummary>& probe = std::nullopt);
bool falls_slowly(const Ending& ending);
/// A model's own loss that is far below 0 and still gathers pace. A log-density falls only with the log of a weight.
bool falls_without_bound(const Run& run, const Ending& ending);
/// A fine-tune beats guessing from the start, so a flat loss does not show that it has learnt anything.
bool ends_where_pretrained(const Run& run, const Ending& ending);
/// How the loss ends against the lowest that it has been.
Climb climb_of(const Run& run, const Ending& ending);
/// The fraction of the way from guessing to perfection that the last evaluation had still to go, if that can be told.
std::optional<double> left_on_evaluation(const Run& run);
/// The last evaluation was of an average that still owes much to the first half of the run. So it may be far behind the
/// training loss, whatever the model.
bool average_lags(const Run& run);
bool never_moved(const State& state);

/// Whole sentences.
std::string training_figures(const Run& run, const Ending& ending, const Climb& climb);
/// Each sentence begins with a space, and there may be none.
std::string evaluation_figures(const Run& run);

}  // namespace lockstep::guard
