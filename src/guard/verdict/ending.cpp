#include "guard/verdict/ending.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "guard/skips.hpp"
#include "guard/stall/stall.hpp"
#include "guard/verdict/several_losses.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/guard/guards.hpp"

namespace lockstep::guard {
namespace {

// Several stretches are compared, and a few hard batches can lift any one of them.
constexpr double certain_widths = 4;

bool scores_outlier(const Run& run) {
  return !run.facts.eval_outliers.sample_ids.empty() && run.options.spike != GuardPolicy::recover;
}

std::string figures_of_loss(const Run& run, const Ending& ending, const Climb& climb) {
  const State& state = run.state;
  std::string text = fmt::format("The loss began at {:.4g}", state.spike.opening.loss);
  // A pretrained model knows one batch better than the next, so step 1 may have shown quite another loss.
  if (run.facts.fine_tunes && run.options.spike != GuardPolicy::off)
    text += fmt::format(" (the median of {} batches)", Guards::calibration_steps);
  text += fmt::format(" and averaged {:.4g} over the last {}", ending.last.mean(), count_of(ending.last.count, "step"));
  if (ending.before.count > 0)
    text +=
        fmt::format(", after {:.4g} over the {} before", ending.before.mean(), count_of(ending.before.count, "step"));
  if (state.updates < state.step) text += ", leaving out spikes and skips";
  text += run.facts.guess_loss ? fmt::format("; guessing gives {:.4g}.", *run.facts.guess_loss) : ".";
  if (falls_without_bound(run, ending))
    text += " It falls without bound: see that the model's loss has the right sign.";
  if (climb.rise != Rise::none && state.updates >= steps_to_judge) {
    text += fmt::format(" It rose from {:.4g} to {:.4g}{}.", climb.from, climb.to,
                        climb.rise == Rise::certain ? "" : ", which may be noise");
  }
  return text;
}

}  // namespace

Ending ending_of(const LossCurve& curve, const std::optional<ProbeSummary>& probe) {
  const int64_t end = std::ssize(curve.bins) * curve.width;
  const int64_t span = std::max<int64_t>(std::ssize(curve.bins) / 4, 1) * curve.width;
  const int64_t tail = std::max<int64_t>(std::ssize(curve.bins) / 16, 1) * curve.width;
  Ending ending{.first = curve.between(1, end - (3 * span)),
                .earlier = curve.between(end - (3 * span) + 1, end - (2 * span)),
                .before = curve.between(end - (2 * span) + 1, end - span),
                .last = curve.between(end - span + 1, end),
                .lead = curve.between(end - span + 1, end - tail),
                .tail = curve.between(end - tail + 1, end),
                .sick_layer = probe ? sickest_layer(*probe) : std::nullopt,
                .probe_step = probe ? probe->step : 0};
  if (ending.sick_layer && ending.sick_layer->dead_fraction() < worrying_fraction) ending.sick_layer.reset();
  return ending;
}

// Noise can hide a slow fall from one quarter to the next. It shows over a longer stretch, if it has not died away.
bool falls_slowly(const Ending& ending) {
  const double last_fall = ending.before.mean() - ending.last.mean();
  return has_fallen(ending.earlier, ending.last) && last_fall > 0.1 * (ending.earlier.mean() - ending.last.mean());
}

bool falls_without_bound(const Run& run, const Ending& ending) {
  return !run.knows_chance() && ending.before.count > 0 &&
         ending.last.mean() < std::min(-1000 * run.loss_scale(), 1.25 * ending.before.mean());
}

bool ends_where_pretrained(const Run& run, const Ending& ending) {
  const Moments& last = ending.last;
  if (!run.facts.fine_tunes || run.state.updates < steps_to_converge || run.fitted(last.mean())) return false;
  const double opening = run.state.spike.opening.loss;
  // Near chance, a fall may only be the way back from what too high a rate did.
  if (last.mean() > std::max(opening, run.loss_with_left(0.75))) return true;
  if (has_fallen(ending.first, last) || has_fallen(ending.before, last) || falls_slowly(ending)) return false;
  // The opening loss is that of one batch.
  return last.mean() > std::max(opening - (2 * last.deviation()), 0.6 * opening);
}

Climb climb_of(const Run& run, const Ending& ending) {
  const Moments& last = ending.last;
  // A flutter just above a perfect fit is no rise.
  const auto is_above = [&](double level, double ratio) {
    return last.mean() > scaled_up(level, ratio) && !run.fitted(run.facts.least_loss + last.mean() - level);
  };
  Climb climb;
  const auto compare = [&](double level, Rise rise) {
    if (ending.tail.mean() < scaled_up(level, 1.05)) rise = Rise::within_noise;  // It may be a burst that has passed.
    if (rise > climb.rise || (rise == climb.rise && level < climb.from)) climb = {rise, level, last.mean()};
  };
  for (const Moments& quarter : {ending.first, ending.earlier, ending.before}) {
    if (quarter.count == 0) continue;
    if (is_above(quarter.mean(), 1.1)) compare(quarter.mean(), Rise::within_noise);
    if (is_above(quarter.mean(), 1.05) && has_fallen(last, quarter))
      compare(quarter.mean(), has_fallen(last, quarter, certain_widths) ? Rise::certain : Rise::likely);
  }
  // The opening loss is that of one batch.
  if (const double opening = run.state.spike.opening.loss; is_above(opening, 1.05) && last.lowest_mean() > opening)
    compare(opening, last.mean() > opening + (2 * last.deviation()) ? Rise::certain : Rise::within_noise);
  if (climb.rise == Rise::certain || ending.tail.count < 3 || run.fitted(ending.tail.mean())) return climb;
  const bool turns_up = ending.tail.mean() > scaled_up(ending.lead.mean(), 1.5) && has_fallen(ending.tail, ending.lead);
  if (!turns_up) return climb;
  const Rise rise = has_fallen(ending.tail, ending.lead, certain_widths) ? Rise::certain : Rise::likely;
  return rise > climb.rise ? Climb{rise, ending.lead.mean(), ending.tail.mean()} : climb;
}

std::optional<double> left_on_evaluation(const Run& run) {
  const RunFacts& facts = run.facts;
  const double way = facts.eval_guess_loss.value_or(0) - facts.least_loss;
  if (run.state.last_eval.step == 0 || !(way > 0) || scores_outlier(run)) return std::nullopt;
  return (run.state.last_eval.loss - facts.least_loss) / way;
}

bool average_lags(const Run& run) {
  return std::pow(run.facts.ema_decay, static_cast<double>(run.state.last_eval.step) / 2) > 0.1;
}

bool never_moved(const State& state) {
  return state.stall.still.grad_norm.count == state.updates && state.spike.clipped_steps == 0;
}

std::string training_figures(const Run& run, const Ending& ending, const Climb& climb) {
  const State& state = run.state;
  if (ending.last.count == 0) return state.spike.clipped_steps == 0 ? "No step was applied." : "No step was ordinary.";
  std::string text = run.has_several_losses() ? figures_of_several_losses(run) : figures_of_loss(run, ending, climb);
  if (state.poisoned) return text + " Then the weights became NaN or infinite.";
  if (state.skips.model_faults > 1) {
    text += fmt::format(" Since the last good step, {} blew up.", state.skips.model_faults);
  }
  if (never_moved(state)) {
    text += " No weight ever changed.";
  } else if (climb.rise < Rise::likely && !run.has_forgotten(ending.last) && ends_where_pretrained(run, ending)) {
    text +=
        " That is not clearly lower than on the pretrained weights. If the data is new to them, try another "
        "optimizer.lr.";
  }
  if (ending.sick_layer) {
    text += fmt::format(" At {}, {}.",
                        ending.probe_step == state.step ? "the end" : fmt::format("step {}", ending.probe_step),
                        describe(*ending.sick_layer, run.facts));
  }
  return text;
}

std::string evaluation_figures(const Run& run) {
  const State& state = run.state;
  const LossAt& last = state.last_eval;
  std::string text;
  if (state.best_eval.step < last.step && !run.has_several_losses()) {
    text += fmt::format(" The evaluation loss was lowest at step {} ({:.4g}), and is {:.4g} at step {}.",
                        state.best_eval.step, state.best_eval.loss, last.loss, last.step);
  }
  if (const double left = left_on_evaluation(run).value_or(0); left >= chance_fraction) {
    text += fmt::format(
        " By its loss at step {}, the model is {} better than guessing on the evaluation data: {:.4g} against {:.4g}.",
        last.step, left < 1 ? "hardly" : "no", last.loss, *run.facts.eval_guess_loss);
    if (average_lags(run)) text += " That is the average of the weights, which lags behind: lower optimizer.ema_decay.";
  }
  if (last.step > 0 && !run.facts.eval_outliers.sample_ids.empty()) {
    text += scores_outlier(run) ? " The evaluation loss says little, since "
                                : " The evaluation leaves out what looks mistyped: ";
    text += describe_bad_samples(run.facts.eval_outliers);
  }
  if (state.nonfinite_eval_step > 0) {
    text += fmt::format(" The evaluation at step {} had no finite loss.", state.nonfinite_eval_step);
  }
  return text;
}

}  // namespace lockstep::guard
