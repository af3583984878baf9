#pragma once

// All that the guards remember. It is saved whole, and every number in it is finite.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "guard/trend.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/guard/options.hpp"

namespace lockstep::guard {

struct Level {
  double loss = 0;
  double grad_norm = 0;
};

/// How often the samples cause spikes. A period is an epoch at most, so that no sample counts twice.
struct Recurrence {
  int64_t period = 0;
  int64_t in_period = 0;
  int64_t most = 0;  ///< In any period.
};

struct SpikeState {
  Level opening;              ///< On the initial weights.
  std::vector<Level> recent;  ///< Of the last steps that were no spikes. Empty until `opening` is known.
  double highest_usual_grad_norm = 0;
  std::vector<int64_t> calm_steps{1};  ///< The last few at or below the usual level, the newest first.
  int64_t clipped_steps = 0;           ///< They count neither as `updates` nor towards any loss.
  Recurrence recurrence;
  std::vector<int64_t> named_samples;  ///< In warnings of clipped steps, with -1 for a step without a culprit.
  bool named_clipped_targets = false;
};

struct SkipState {
  int64_t model_faults = 0;  ///< Since the last good step, as are `input_faults`.
  int64_t input_faults = 0;
  std::vector<int64_t> recent_steps;
};

/// A fifth of a stall window.
struct Block {
  int64_t last_step = 0;
  Moments loss;
  std::vector<int64_t> starved_steps;  ///< For each parameter, how often its gradient was exactly 0.
};

struct LayerHealth {
  std::string layer;
  std::string type;
  int64_t dead = 0;
  int64_t units = 0;

  double dead_fraction() const { return static_cast<double>(dead) / static_cast<double>(units); }
};

struct ProbeSummary {
  int64_t step = 0;
  std::vector<LayerHealth> layers;
  bool constant_output = false;

  /// That of the worst layer.
  double dead_fraction() const {
    return layers.empty() ? 0 : std::ranges::max_element(layers, {}, &LayerHealth::dead_fraction)->dead_fraction();
  }
};

/// The steps since a weight last changed.
struct Stillness {
  Moments grad_norm;
  double full_rate = -1;  ///< The rate of the last of them that the schedule had not lowered, if there was one.
};

struct StallState {
  Block open;
  std::vector<Block> blocks;         ///< Those of the last window.
  std::vector<ProbeSummary> probes;  ///< Those of the last window, and always the last.
  Stillness still;
  bool warmed_up = false;  ///< The schedule has been at its full rate.
  std::set<std::string> warned;
};

/// What was known after one step: all that the decisions made `report_lag` steps later may use.
struct Outlook {
  int64_t step = 0;
  Level usual;  ///< All 0 while nothing is known.
  bool learning = false;
  bool starved = false;
};

struct LossAt {
  int64_t step = 0;  ///< 0 for none.
  double loss = 0;
};

/// The classes that the last evaluation had samples of, but never predicted.
struct MissedClasses {
  int64_t count = 0;
  std::vector<std::string> first_names;
  bool any_is_rare = true;
};

/// One of several losses.
struct LossHistory {
  double first = 0;
  double recent_size = 0;  ///< Its magnitude, over about twenty steps.
  LossCurve curve;
};

struct State {
  int64_t step = 0;  ///< The last one judged.
  int64_t updates = 0;
  int64_t healthy_step = 0;
  double smooth_loss = 0;  ///< Over about ten steps.
  bool poisoned = false;   ///< The weights are not finite.
  LossAt peak;             ///< The highest since `healthy_step`.
  LossAt best_eval;
  LossAt last_eval;
  int64_t nonfinite_eval_step = 0;  ///< That of the last evaluation, if it had no finite loss.
  int64_t evaluations_without_gain = 0;
  MissedClasses missed;
  LossCurve curve;
  std::vector<LossHistory> losses;
  SpikeState spike;
  SkipState skips;
  StallState stall;
  std::vector<Outlook> outlooks;
  std::vector<std::string> actions;  ///< The first few warnings and skips, a line each.
  int64_t further_actions = 0;
};

std::string to_text(const State& state);
State state_from(std::string_view text);

/// A loss with this fraction of the way from guessing to perfection still to go is as good as guessing.
inline constexpr double chance_fraction = 0.97;

/// All that a decision may read.
struct Run {
  GuardOptions options;
  RunFacts facts;
  RollbackHistory history;
  State state;

  /// They may pull against each other, so their levels prove nothing. "The loss" is the sum of their magnitudes.
  bool has_several_losses() const { return !facts.losses.empty(); }
  /// False for a model's own loss, of which neither the level of chance nor the floor is known.
  bool knows_chance() const { return facts.guess_loss.has_value(); }
  /// The loss that a model must beat to have learnt anything. If that is not known, or the targets are all alike, it is
  /// the first loss.
  double chance_loss() const {
    const double guess = facts.guess_loss.value_or(0);
    return guess > 0 ? guess : state.spike.opening.loss;
  }
  /// What an ordinary loss is in size. A model's own may begin near 0 and be far from it later, on either side.
  double loss_scale() const { return knows_chance() ? chance_loss() : std::max(std::abs(chance_loss()), 1.0); }
  /// The loss with `fraction` of the way from guessing to perfection still to go. One that begins below 0 is taken to
  /// have as far to go as one that begins as much above it.
  double loss_with_left(double fraction) const {
    return std::lerp(chance_loss() < 0 ? 2 * chance_loss() : facts.least_loss, chance_loss(), fraction);
  }
  bool at_chance(const Moments& loss) const {
    if (!knows_chance())
      return !state.curve.began_above(loss, chance_loss()) && !well_below_chance(loss.mean() + loss.deviation());
    return loss.mean() >= loss_with_left(chance_fraction) && !well_below_chance(loss.lowest_mean());
  }
  /// No collapsed model has such a loss.
  bool well_below_chance(double loss) const { return !has_several_losses() && loss < loss_with_left(0.5); }
  /// A few live units can halve the loss of guessing. It takes this to show that the dead ones do no harm.
  bool thriving(double loss) const { return !has_several_losses() && loss < loss_with_left(0.25); }
  /// A model that branches and has learnt something need not be held back by a layer that has died.
  bool does_without_dead_layers(const Moments& loss) const {
    return facts.branches && !has_several_losses() && loss.count > 0 && !at_chance(loss);
  }
  /// A trained model comes with units that are idle on the data at hand, such as those of DistilBERT's head.
  bool has_idle_units_by_nature(const Moments& loss) const {
    return facts.fine_tunes && does_without_dead_layers(loss);
  }
  /// A fine-tune has lost what it knew. One that began well below chance may still do no worse than guessing.
  bool has_forgotten(const Moments& loss) const {
    constexpr int64_t enough_steps = 5;
    const double opening = state.spike.opening.loss;
    if (!facts.fine_tunes || !facts.shuffled || !knows_chance() || loss.count < enough_steps) return false;
    if (loss.lowest_mean() > std::max(1.25 * opening, 1.1 * chance_loss())) return true;
    return opening < loss_with_left(0.75) &&
           loss.lowest_mean() > std::max(1.5 * opening, std::midpoint(opening, chance_loss()));
  }
  /// Nothing is left to learn. A model's own loss shows that only by falling to 0, and no further.
  bool fitted(double loss) const {
    // A fine-tune soon knows its few samples by heart, and its loss then flutters with each batch's hardest token.
    return !has_several_losses() && loss <= loss_with_left(facts.fine_tunes ? 1e-2 : 1e-3) &&
           (knows_chance() || (loss >= 0 && chance_loss() > 0));
  }
  /// Clearly worse than both guessing and the untrained model.
  bool blown_up(double loss) const {
    if (has_several_losses()) return loss > 1000 * loss_scale();  // A healthy critic's may grow a hundredfold.
    return loss > chance_loss() + loss_scale() && loss > 2 * state.spike.opening.loss;
  }
};

}  // namespace lockstep::guard
