#include "scripted_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "lockstep/core/random.hpp"

namespace lockstep::test {

RunFacts classifier() {
  return {.parameters = {{"in.weight", "in"}, {"in.bias", "in"}, {"out.weight", "out"}, {"out.bias", "out"}},
          .classes = 10,
          .guess_loss = ln10,
          .base_rate = 0.1,
          .global_batch = 128};
}

ScriptedRun::ScriptedRun(const GuardOptions& options, const RunFacts& facts, const Step& opening)
    : guards(options, facts), base_rate_(facts.base_rate) {
  guards.calibrate(std::array{report_of(opening)});
}

StepReport ScriptedRun::report_of(const Step& made_up) const {
  const double first = made_up.starved ? 0 : made_up.grad_norm / 4;
  return {.step = step,
          .samples = made_up.samples,
          .learning_rate = base_rate_ * made_up.rate_fraction,
          .loss = made_up.loss,
          .losses = made_up.losses,
          .grad_norm = made_up.grad_norm,
          .tensor_grad_norms = {first, first, made_up.grad_norm * 0.9, made_up.grad_norm / 4}};
}

Probe ScriptedRun::probe() const {
  std::vector<float> live_fractions(32, 0.5F);
  std::fill_n(live_fractions.begin(), latest_.dead_units, 0.0F);
  return {.activations = {{.layer = "act", .type = "relu", .live_fractions = live_fractions}},
          .outputs = {{.min = 1, .max = latest_.constant_output ? 1.0F : 2.0F}}};
}

void ScriptedRun::run_to(int64_t last, const std::function<Step(int64_t step)>& script) {
  const auto goes_on = [&](const GuardEvents& more) {
    events.insert(events.end(), more.begin(), more.end());
    return more.empty() || more.back().action == GuardAction::warn || more.back().action == GuardAction::skip;
  };
  while (step < last) {
    latest_ = script(++step);
    StepReport report = report_of(latest_);
    const StepLimits limits = guards.limits(step, report.samples);
    if (limits.skip_nonfinite && !std::isfinite(report.loss + report.grad_norm)) {
      report.outcome = StepOutcome::nonfinite;
    } else if (report.loss > limits.max_loss || report.grad_norm > limits.max_grad_norm) {
      report.outcome = StepOutcome::over_limit;
    } else {
      report.weights_changed = latest_.moves;
      report.weights_nonfinite = latest_.ruins_weights;
    }
    GuardEvents answers = guards.judge(report, latest_.rate_fraction, latest_.diagnosis);
    if (!answers.empty() && guards.stalled_by_skips()) answers.back() = guards.name_stall(answers.back(), probe());
    if (!goes_on(answers)) return;
    if (!guards.probe_due(step)) continue;
    ++probes;
    if (!goes_on(guards.judge(probe()))) return;
  }
}

void ScriptedRun::run_to(int64_t last, const Step& each) {
  run_to(last, [&](int64_t) { return each; });
}

std::vector<std::string> ScriptedRun::log() const {
  std::vector<std::string> lines;
  lines.reserve(events.size());
  for (const GuardEvent& event : events) {
    lines.push_back(fmt::format("{} {} {}", name_of(event.action), event.cause, event.step));
  }
  return lines;
}

EndEvent ScriptedRun::conclude() const { return guards.conclude(RunStatus::done, probe()); }

double noise(int64_t step) { return (2 * random_uniform(7, step)) - 1; }

}  // namespace lockstep::test
