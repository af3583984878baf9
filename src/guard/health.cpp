#include "guard/health.hpp"

#include <algorithm>

#include "guard/stall/stall.hpp"

namespace lockstep::guard {
namespace {

// While it costs little to start again, a half-dead model is not worth going back to.
bool is_young(const Run& run) { return run.state.step <= 10 * run.options.stall_window; }

bool proved_by_loss(const Run& run, double loss) {
  if (run.thriving(loss)) return true;
  const bool may_be_half_dead = is_young(run) && !run.facts.fine_tunes;
  return run.well_below_chance(loss) && (!may_be_half_dead || last_dead_fraction(run.state) < worrying_fraction);
}

// Dead units flicker, so one good probe among bad ones proves nothing.
bool proved_by_probe(const Run& run, bool has_gradients) {
  const std::vector<ProbeSummary>& probes = run.state.stall.probes;
  if (probes.empty() || probes.back().step != run.state.step - 1) return false;
  const double too_many = is_young(run) ? worrying_fraction : collapsed_fraction;
  const auto sound = [&](const ProbeSummary& probe) { return probe.dead_fraction() < too_many; };
  return std::ranges::all_of(probes, sound) && (has_gradients || !probes.back().constant_output);
}

}  // namespace

bool seems_healthy(const Run& run) {
  const State& state = run.state;
  if (state.poisoned || state.skips.model_faults > 0 || run.blown_up(state.smooth_loss)) return false;
  if (run.does_without_dead_layers(window_loss(state.stall).later)) return true;
  return run.well_below_chance(state.smooth_loss) || last_dead_fraction(state) < collapsed_fraction;
}

bool proves_health(const Run& run, const StepReport& report) {
  const double loss = std::max(report.loss, run.state.smooth_loss);
  if (run.blown_up(loss)) return false;
  const bool has_gradients = std::ranges::count(report.tensor_grad_norms, 0.0) == 0 || run.fitted(loss);
  if (run.options.stall == GuardPolicy::off) return has_gradients;
  return (has_gradients && proved_by_loss(run, loss)) || proved_by_probe(run, has_gradients);
}

}  // namespace lockstep::guard
