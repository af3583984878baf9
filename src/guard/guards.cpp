#include "lockstep/guard/guards.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "guard/health.hpp"
#include "guard/optimizer_state.hpp"
#include "guard/replicas.hpp"
#include "guard/response.hpp"
#include "guard/skips.hpp"
#include "guard/spike.hpp"
#include "guard/stall/stall.hpp"
#include "guard/state.hpp"
#include "guard/verdict/verdict.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep {

using namespace guard;

namespace {

bool skips(GuardPolicy policy) { return policy == GuardPolicy::recover || policy == GuardPolicy::stop; }

bool is_finite(const StepReport& report) { return std::isfinite(report.loss) && std::isfinite(report.grad_norm); }

// What was known `report_lag` steps before `step`. Before that many have run, it is what was known at the start.
const Outlook& outlook_for(const State& state, int64_t step) {
  const auto found = std::ranges::find(state.outlooks, std::max<int64_t>(step - report_lag, 0), &Outlook::step);
  expect(found != state.outlooks.end(), "the guards are asked about a step within the report lag");
  return *found;
}

StepLimits limits_for(const Run& run, int64_t step, int64_t samples, bool (*holds_back)(GuardPolicy)) {
  StepLimits limits{.skip_nonfinite = holds_back(run.options.nonfinite)};
  if (holds_back(run.options.spike)) {
    const Level limit = spike_limit(run, outlook_for(run.state, step).usual, step, samples);
    limits.max_loss = limit.loss;
    limits.max_grad_norm = limit.grad_norm;
    limits.ordinary_targets = ordinary_targets(samples);
  }
  return limits;
}

// The step that is to be judged next sets the limit, whichever batch was measured.
double excess_over_next_limit(const Run& run, const StepReport& measured) {
  const int64_t step = run.state.step + 1;
  return excess_of(measured, spike_limit(run, outlook_for(run.state, step).usual, step, measured.samples));
}

// Under "warn" the device was given no limits, so they are checked here.
bool is_spike(const Run& run, const StepReport& report) {
  if (run.options.spike != GuardPolicy::warn) return report.outcome == StepOutcome::over_limit;
  const Level limit = spike_limit(run, outlook_for(run.state, report.step).usual, report.step, report.samples);
  return excess_of(report, limit) > 1;
}

void update_outlook(Run& run) {
  State& state = run.state;
  Outlook outlook = state.outlooks.back();
  outlook.step = state.step;
  outlook.usual = usual_level(run);
  if (close_block(run) && state.stall.blocks.back().loss.count > 0) {
    const WindowLoss loss = window_loss(state.stall);
    const double latest = state.stall.blocks.back().loss.mean();
    const std::span newest = std::span(state.stall.blocks).last(1);
    outlook.learning = (run.well_below_chance(latest) || (loss.falling() && latest < run.chance_loss())) &&
                       !may_be_cut_off(run, newest);
    outlook.starved = !starved_parameters(newest).empty();
  }
  if (std::ssize(state.outlooks) > report_lag) state.outlooks.erase(state.outlooks.begin());
  state.outlooks.push_back(outlook);
}

void note_peak(State& state, const StepReport& report) {
  if (report.loss > state.peak.loss) state.peak = {.step = report.step, .loss = report.loss};
}

void record_update(Run& run, const StepReport& report, double rate_fraction) {
  State& state = run.state;
  state.smooth_loss = ++state.updates == 1 ? report.loss : std::lerp(state.smooth_loss, report.loss, 0.1);
  state.curve.add(report.step, report.loss);
  state.losses.resize(report.losses.size());
  for (size_t index = 0; index < report.losses.size(); ++index) {
    const std::optional<double>& loss = report.losses[index];
    if (!loss) continue;
    LossHistory& history = state.losses[index];
    if (history.curve.bins.empty()) history = {.first = *loss, .recent_size = std::abs(*loss)};
    history.recent_size = std::lerp(history.recent_size, std::abs(*loss), 0.05);
    history.curve.add(report.step, *loss);
  }
  record_step(run, report, rate_fraction);
}

GuardEvents judge_good_step(Run& run, const StepReport& report, double rate_fraction) {
  State& state = run.state;
  state.skips.model_faults = state.skips.input_faults = 0;
  join_window(run, report);
  record_update(run, report, rate_fraction);
  if (proves_health(run, report)) {
    state.healthy_step = report.step - 1;
    state.peak = {};
  }
  return judge_updates(run);
}

GuardEvents judge_report(Run& run, const StepReport& report, double rate_fraction, const Diagnosis& diagnosis) {
  if (report.outcome == StepOutcome::no_targets) return {};
  if (!is_finite(report) && report.outcome != StepOutcome::over_limit) {
    if (run.state.poisoned && report.outcome == StepOutcome::applied) return {};
    return answer_bad_step(run, run.options.nonfinite, nonfinite_finding(run, report, diagnosis));
  }
  const Level usual = outlook_for(run.state, report.step).usual;
  if (diagnosis.clipped_to) {
    run.state.skips.model_faults = run.state.skips.input_faults = 0;
    run.state.spike.recurrence = recurrence_with(run, report.step);
    return answer_clipped_step(run, spike_finding(run, report, usual, diagnosis), *diagnosis.clipped_to);
  }
  if (is_finite(report)) note_peak(run.state, report);

  if (!is_spike(run, report)) return judge_good_step(run, report, rate_fraction);

  if (report.outcome == StepOutcome::applied) record_update(run, report, rate_fraction);
  return answer_bad_step(run, run.options.spike, spike_finding(run, report, usual, diagnosis));
}

}  // namespace

struct Guards::Judge : Run {
  std::optional<GuardKind> stopped_by;

  // Rollbacks are left to the caller's recovery state, since they rewind this state.
  GuardEvents noted(GuardEvents events) {
    constexpr size_t most_listed = 10;
    for (const GuardEvent& event : events) {
      if (event.action == GuardAction::stop) stopped_by = event.guard;
      if (event.action == GuardAction::stop || event.action == GuardAction::rollback) continue;
      if (state.actions.size() < most_listed) {
        state.actions.push_back(action_line(event));
      } else {
        ++state.further_actions;
      }
    }
    return events;
  }
};

Guards::Guards(const GuardOptions& options, RunFacts facts) : judge_(std::make_unique<Judge>()) {
  judge_->options = options;
  judge_->facts = std::move(facts);
  judge_->state.outlooks.emplace_back();
}

Guards::Guards(Guards&&) noexcept = default;
Guards& Guards::operator=(Guards&&) noexcept = default;
Guards::~Guards() = default;

void Guards::calibrate(std::span<const StepReport> reports) {
  expect(judge_->state.step == 0, "the guards are calibrated before step 1");
  open_window(judge_->state.spike, reports);
  judge_->state.outlooks.back().usual = usual_level(*judge_);
}

void Guards::set_history(const RollbackHistory& history) { judge_->history = history; }

StepLimits Guards::limits(int64_t step, int64_t samples) const { return limits_for(*judge_, step, samples, skips); }

StepLimits Guards::limits_to_look_first(int64_t step, int64_t samples) const {
  if (judge_->state.poisoned) return limits(step, samples);
  return limits_for(*judge_, step, samples, [](GuardPolicy policy) { return policy != GuardPolicy::off; });
}

bool Guards::is_held_back(const StepReport& report) const {
  const GuardOptions& options = judge_->options;
  return (report.outcome == StepOutcome::nonfinite && options.nonfinite == GuardPolicy::warn) ||
         (report.outcome == StepOutcome::over_limit && options.spike == GuardPolicy::warn);
}

bool Guards::wants_diagnosis(const StepReport& report) const {
  const Run& run = *judge_;
  if (report.outcome != StepOutcome::applied) return report.outcome != StepOutcome::no_targets;
  // The next step is already in flight. Unless it is skipped, it spreads the fault to every tensor.
  if (report.weights_nonfinite && skips(run.options.nonfinite)) return true;
  if (run.state.poisoned || run.state.skips.model_faults + run.state.skips.input_faults > 0) return false;
  if (!is_finite(report)) return run.options.nonfinite == GuardPolicy::warn;
  return run.options.spike == GuardPolicy::warn && is_spike(run, report);
}

std::vector<int64_t> Guards::calm_steps() const { return judge_->state.spike.calm_steps; }

bool Guards::is_calm(const StepReport& measured) const {
  // Halfway from the usual level to the limit, as ratios go.
  return is_finite(measured) &&
         excess_over_next_limit(*judge_, measured) <= 1 / std::sqrt(judge_->options.spike_factor);
}

bool Guards::may_clip(const StepReport& report) const {
  return judge_->options.spike == GuardPolicy::recover && report.outcome == StepOutcome::over_limit &&
         is_finite(report);
}

std::optional<double> Guards::clip_for(const StepReport& again) const {
  const double excess = excess_over_next_limit(*judge_, again);
  return is_finite(again) && excess > 1 ? std::optional(clipped_norm(*judge_, again, excess)) : std::nullopt;
}

GuardEvents Guards::judge(const StepReport& report, double rate_fraction, const Diagnosis& diagnosis) {
  Run& run = *judge_;
  expect(report.step == run.state.step + 1, "the guards judge every step, in order");
  run.state.step = report.step;
  GuardEvents events = judge_report(run, report, rate_fraction, diagnosis);
  if (report.weights_nonfinite && !std::exchange(run.state.poisoned, true) && is_finite(report)) {
    events = answer_bad_weights(run, diagnosis);
  }
  const GuardEvents warnings = warn_of_clipped_targets(run);
  events.insert(events.begin(), warnings.begin(), warnings.end());
  update_outlook(run);
  return judge_->noted(std::move(events));
}

bool Guards::stalled_by_skips() const {
  const Judge& run = *judge_;
  return run.stopped_by && run.options.stall == GuardPolicy::stop && run.state.updates > 0 &&
         run.state.skips.model_faults >= run.options.max_skips;
}

GuardEvent Guards::name_stall(GuardEvent stop, const Probe& probe) {
  const std::optional<GuardEvent> stall = stop_for_dead_units(*judge_, summarise(probe, stop.step));
  if (!stall) return stop;
  judge_->stopped_by = stall->guard;
  return *stall;
}

bool Guards::probe_due(int64_t step) const { return guard::probe_due(*judge_, outlook_for(judge_->state, step), step); }

GuardEvents Guards::judge(const Probe& probe) {
  record_probe(*judge_, probe);
  // Weights that are not finite are another guard's business.
  if (judge_->state.poisoned) return {};
  return judge_->noted(judge_window(*judge_));
}

GuardEvents Guards::judge(const ReplicaHashes& hashes) const {
  // Which NaN a sum of two gives is not fixed, so equal updates may leave unequal bits.
  return judge_->state.poisoned ? GuardEvents{} : compare_replicas(*judge_, hashes);
}

GuardEvents Guards::judge_bad_moment(const std::string& tensor) {
  return judge_->noted(answer_bad_optimizer_state(*judge_, tensor));
}

void Guards::note(const EvalEvent& evaluation) {
  State& state = judge_->state;
  const bool has_loss =
      std::isfinite(evaluation.loss) &&
      std::ranges::all_of(evaluation.losses, [](const Metric& loss) { return std::isfinite(loss.value); });
  const bool is_gain = has_loss && (state.best_eval.step == 0 || evaluation.loss < state.best_eval.loss);
  if (has_loss || state.best_eval.step > 0)
    state.evaluations_without_gain = is_gain ? 0 : state.evaluations_without_gain + 1;
  state.missed = has_loss ? missed_classes(evaluation) : MissedClasses{};
  state.nonfinite_eval_step = has_loss ? 0 : evaluation.step;
  if (!has_loss) return;
  state.last_eval = {.step = evaluation.step, .loss = evaluation.loss};
  if (state.best_eval.step == 0 || evaluation.loss <= state.best_eval.loss) state.best_eval = state.last_eval;
}

int64_t Guards::evaluations_without_gain() const { return judge_->state.evaluations_without_gain; }

int64_t Guards::steps_without_gain() const {
  const State& state = judge_->state;
  return std::max(state.last_eval.step, state.nonfinite_eval_step) - state.best_eval.step;
}

bool Guards::healthy() const { return seems_healthy(*judge_); }

int64_t Guards::newest_healthy_step() const { return judge_->state.healthy_step; }

int64_t Guards::last_step() const { return judge_->state.step; }

GuardEvent Guards::settle_rollback(GuardEvent rollback, int64_t to_step) const {
  return settle(*judge_, std::move(rollback), to_step);
}

EndEvent Guards::conclude(RunStatus status, const std::optional<Probe>& last) const {
  const State& state = judge_->state;
  std::optional<ProbeSummary> probe;
  if (!state.stall.probes.empty()) probe = state.stall.probes.back();
  if (last) probe = summarise(*last, state.step);
  EndEvent end = guard::conclude(*judge_, probe, judge_->stopped_by);
  end.status = status;
  return end;
}

std::string Guards::save() const { return to_text(judge_->state); }

void Guards::restore(std::string_view saved) {
  judge_->state = state_from(saved);
  // A resume may freeze other tensors, and the counts would then be put down to the wrong ones.
  const auto forget_if_stale = [&](Block& block) {
    if (block.starved_steps.size() != judge_->facts.parameters.size()) block.starved_steps.clear();
  };
  forget_if_stale(judge_->state.stall.open);
  std::ranges::for_each(judge_->state.stall.blocks, forget_if_stale);
}

std::optional<std::string> warn_of_missed_classes(const EvalEvent& evaluation, bool takes_class_weights) {
  const MissedClasses missed = missed_classes(evaluation);
  if (missed.count == 0 || !std::isfinite(evaluation.loss)) return std::nullopt;
  return describe(missed, takes_class_weights);
}

}  // namespace lockstep
