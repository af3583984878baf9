#include "guard/verdict/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "guard/stall/stall.hpp"
#include "guard/verdict/ending.hpp"
#include "guard/verdict/several_losses.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::guard {
namespace {

// It had learnt its training data by the last evaluation, and that shows nothing of it.
bool only_memorised(const Run& run) {
  const std::optional<double> left = left_on_evaluation(run);
  const int64_t step = run.state.last_eval.step;
  const Moments trained = run.state.curve.between(step - (step / 4), step);
  return left && *left >= chance_fraction && trained.count > 0 &&
         trained.mean() < run.loss_with_left(std::min(*left - 0.05, chance_fraction));
}

bool overfits(const Run& run, const Ending& ending, Rise rise) {
  if (average_lags(run)) return false;
  if (only_memorised(run)) return true;
  const State& state = run.state;
  const LossAt& best = state.best_eval;
  const double loss = state.last_eval.loss;
  if (best.step == 0 || loss <= scaled_up(best.loss, 1.05) || run.fitted(loss)) return false;
  // When the best is recent, as after an early stop, there are too few steps since then to show a fall.
  const bool has_lost_much = rise == Rise::none && loss - best.loss > 0.05 * run.loss_scale();
  if (loss > scaled_up(best.loss, 1.2) && (has_lost_much || has_fallen(ending.before, ending.last))) return true;
  return has_fallen(state.curve.between(best.step - state.curve.width, best.step + state.curve.width), ending.last);
}

// For a run that has neither broken down nor overfitted.
Verdict verdict_on_trend(const Run& run, const Ending& ending, Rise rise, bool crippled) {
  const State& state = run.state;
  const bool is_short = state.updates < steps_to_converge;
  const bool falls = has_fallen(ending.before, ending.last);
  const bool beats_guessing = left_on_evaluation(run).value_or(0) < 1;
  if (rise >= Rise::likely) {
    if (falls) return Verdict::undecided;
    if (ending.last.lowest_mean() > scaled_up(std::max(state.spike.opening.loss, run.chance_loss()), 1.05))
      return Verdict::diverged;
    // Without shuffling, the loss also rises wherever the file turns to harder samples.
    return is_short || rise == Rise::likely || !run.facts.shuffled ? Verdict::undecided : Verdict::stalled;
  }
  // Only a run with nothing against it gets a good word.
  const bool is_clean =
      rise == Rise::none && beats_guessing && state.nonfinite_eval_step == 0 && !ends_where_pretrained(run, ending);
  const auto good = [&](Verdict verdict) { return is_clean ? verdict : Verdict::undecided; };
  if (run.fitted(ending.last.mean())) return good(Verdict::converged);
  if (is_short) {
    const bool improves = (falls || falls_slowly(ending)) && has_fallen(ending.first, ending.last);
    return improves ? good(Verdict::improving) : Verdict::undecided;
  }
  if (falls) return good(Verdict::improving);
  if (run.at_chance(ending.last) && !state.stall.warmed_up) return Verdict::undecided;
  if (crippled) return Verdict::stalled;
  if (run.at_chance(ending.last)) {
    // Noise may hide what the model has learnt, and so may dropout, which the evaluation is free of.
    constexpr double learnt = 0.8;
    const bool may_have_learnt =
        ending.last.lowest_mean() < run.loss_with_left(learnt) || left_on_evaluation(run).value_or(1) < learnt;
    return may_have_learnt ? Verdict::undecided : Verdict::stalled;
  }
  if (falls_slowly(ending)) return good(Verdict::improving);
  // A few hard batches may hold the mean at chance.
  const bool below_chance = !run.knows_chance() || ending.last.mean() < run.loss_with_left(chance_fraction);
  return below_chance ? good(Verdict::converged) : Verdict::undecided;
}

Verdict verdict_on(const Run& run, const Ending& ending, Rise rise, std::optional<GuardKind> stopped_by) {
  const State& state = run.state;
  if (stopped_by == GuardKind::stall) return Verdict::stalled;
  if (stopped_by == GuardKind::nonfinite || stopped_by == GuardKind::spike) return Verdict::diverged;
  if (state.poisoned || state.skips.model_faults > 1) return Verdict::diverged;
  if (state.updates < steps_to_judge) return Verdict::undecided;
  if (never_moved(state)) return Verdict::stalled;
  if (run.has_several_losses()) return verdict_on_several_losses(run, ending);

  const bool is_unharmed = run.thriving(ending.last.lowest_mean()) || run.does_without_dead_layers(ending.last);
  const bool crippled = ending.sick_layer && (!is_unharmed || may_be_cut_off(run, state.stall.blocks));
  if (crippled && ending.sick_layer->dead_fraction() >= collapsed_fraction) return Verdict::stalled;
  if (run.blown_up(ending.last.mean()) && rise != Rise::none) return Verdict::diverged;
  if (falls_without_bound(run, ending) || run.has_forgotten(ending.last)) return Verdict::diverged;
  if (overfits(run, ending, rise)) return Verdict::overfitting;
  return verdict_on_trend(run, ending, rise, crippled);
}

}  // namespace

MissedClasses missed_classes(const EvalEvent& evaluation) {
  constexpr size_t most_named = 5;
  int64_t commonest = 0;
  for (const ClassScore& score : evaluation.classes) commonest = std::max(commonest, score.samples);
  MissedClasses missed{.any_is_rare = false};
  for (const ClassScore& score : evaluation.classes) {
    if (score.samples == 0 || score.predicted > 0) continue;
    if (3 * score.samples < 2 * commonest) missed.any_is_rare = true;
    ++missed.count;
    if (missed.first_names.size() < most_named) missed.first_names.push_back(quote(score.name));
  }
  return missed;
}

std::string describe(const MissedClasses& missed, bool takes_class_weights) {
  std::vector<std::string> names = missed.first_names;
  if (missed.count > std::ssize(names)) names.push_back(fmt::format("{} more", missed.count - std::ssize(names)));
  std::string text = fmt::format("{} {} {} never predicted, though the evaluation data has {}.",
                                 missed.count == 1 ? "Class" : "Classes", join_words(names),
                                 missed.count == 1 ? "is" : "are", missed.count == 1 ? "it" : "them");
  if (!missed.any_is_rare) return text;
  return fmt::format(
      "{} For rare classes, {}set loss.class_weights to \"balanced\", and train.global_batch so high that most batches "
      "have some.",
      text, takes_class_weights ? "" : "give each class an output, use cross_entropy, and ");
}

EndEvent conclude(const Run& run, const std::optional<ProbeSummary>& probe, std::optional<GuardKind> stopped_by) {
  Ending ending = ending_of(run.state.curve, probe);
  if (run.has_idle_units_by_nature(ending.last)) ending.sick_layer.reset();
  const Climb climb = climb_of(run, ending);
  EndEvent end{.step = run.state.step,
               .verdict = verdict_on(run, ending, climb.rise, stopped_by),
               .summary = training_figures(run, ending, climb) + evaluation_figures(run)};
  if (const int64_t clipped = run.state.spike.clipped_steps; clipped > 0) {
    end.summary += fmt::format(" Unusual samples made a spike of {}, which the guard bounded and applied.",
                               count_of(clipped, "step"));
  }
  if (run.history.lr_scale != 1) {
    end.summary += fmt::format(" The guards cut the learning rate from {:.6g} to {:.6g}.", run.facts.base_rate,
                               run.facts.base_rate * run.history.lr_scale);
  }
  if (run.state.missed.count > 0) {
    const int64_t evaluated = run.state.last_eval.step;
    end.summary += evaluated < run.state.step ? fmt::format("\n  As of step {}: ", evaluated) : "\n  ";
    end.summary += describe(run.state.missed, run.facts.takes_class_weights);
  }
  for (const std::string& line : run.history.lines) end.summary += "\n  " + line;
  for (const std::string& line : run.state.actions) end.summary += "\n  " + line;
  if (run.state.further_actions > 0) {
    end.summary += fmt::format("\n  and {} more, which metrics.jsonl lists", run.state.further_actions);
  }
  return end;
}

}  // namespace lockstep::guard
