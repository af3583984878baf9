#include "guard/spike.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

namespace lockstep::guard {
namespace {

constexpr size_t window_steps = 64;
// The opening level fills this many places, so that the first steps of a blow-up cannot move the median.
constexpr size_t opening_places = 8;
// In a smaller batch, one hard sample weighs more than the factor alone allows for.
constexpr double ordinary_batch = 32;
// Data in file order may turn from one class to the next at once, just as the model has become sure of the first.
constexpr double unshuffled_allowance = 10;
// Adam's first updates move every weight by the full rate. A wide layer overshoots, and then recovers by itself.
constexpr int64_t overshoot_steps = 20;
constexpr double overshoot_allowance = 30;
// A fresh model's gradient grows tenfold and more as it starts to learn, before the window has filled.
constexpr double growth_allowance = 10;
// A batch may hold several rare targets, and the model may miss them by more than guessing does.
constexpr double rare_targets_in_a_batch = 10;
// A batch that was calm may hold a rare sample that the model then happened to fit.
constexpr size_t most_calm_steps = 4;
// Adam's second moment forgets a step after about this many.
constexpr int64_t longest_period = 1000;
constexpr int64_t most_lone_spikes = 2;

double median(std::span<const Level> levels, double Level::* field) {
  std::array<double, window_steps> buffer{};
  const auto values = std::span(buffer).first(std::min(levels.size(), window_steps));
  for (size_t i = 0; i < values.size(); ++i) values[i] = levels[i].*field;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

void open_window(SpikeState& state, std::span<const StepReport> reports) {
  std::vector<Level> levels;
  for (const StepReport& report : reports) {
    if (!std::isfinite(report.loss) || !std::isfinite(report.grad_norm)) continue;
    levels.push_back({.loss = report.loss, .grad_norm = report.grad_norm});
  }
  if (levels.empty()) return;
  state.opening = {.loss = median(levels, &Level::loss), .grad_norm = median(levels, &Level::grad_norm)};
  state.recent.assign(opening_places, state.opening);
  state.highest_usual_grad_norm = state.opening.grad_norm;
  state.calm_steps = {std::ranges::find(reports, state.opening.loss, &StepReport::loss)->step};
}

void join_window(Run& run, const StepReport& report) {
  SpikeState& state = run.state.spike;
  if (state.recent.empty()) open_window(state, std::span(&report, 1));
  if (run.blown_up(report.loss)) return;  // Or the level would follow a slow blow-up all the way.
  const Level usual = run.state.outlooks.back().usual;
  if (report.loss <= usual.loss && report.grad_norm <= usual.grad_norm) {
    state.calm_steps.insert(state.calm_steps.begin(), report.step);
    if (state.calm_steps.size() > most_calm_steps) state.calm_steps.pop_back();
  }
  if (state.recent.size() >= window_steps) state.recent.erase(state.recent.begin());
  state.recent.push_back({.loss = report.loss, .grad_norm = report.grad_norm});
  state.highest_usual_grad_norm = std::max(state.highest_usual_grad_norm, median(state.recent, &Level::grad_norm));
}

Level usual_level(const Run& run) {
  const SpikeState& state = run.state.spike;
  if (state.recent.empty()) return {};
  const double ignorance = run.facts.classes > 0 ? std::log(static_cast<double>(run.facts.classes)) : run.loss_scale();
  // What one wrong answer sends back from the loss. A model that starts at rest has shown no gradient to go by.
  const double one_mistake = run.facts.classes > 0 ? 1 : 2 * std::sqrt(ignorance);
  return {.loss = std::max({std::abs(median(state.recent, &Level::loss)), ignorance, 0.01 * state.opening.loss}),
          .grad_norm = std::max(state.highest_usual_grad_norm, one_mistake)};
}

Level spike_limit(const Run& run, const Level& usual, int64_t step, int64_t samples) {
  const double allowance =
      std::max({ordinary_batch / static_cast<double>(samples), run.facts.shuffled ? 1 : unshuffled_allowance,
                run.facts.adaptive && step <= overshoot_steps ? overshoot_allowance : 1});
  const double growth = std::cmp_less_equal(step, window_steps) ? growth_allowance : 1;
  const auto limit = [&](double level) {
    return level > 0 ? run.options.spike_factor * level : std::numeric_limits<double>::infinity();
  };
  // The targets are known beforehand, so a rare one is no surprise.
  const auto count = static_cast<double>(samples);
  const Level rare{.loss = rare_targets_in_a_batch * run.facts.rarest_loss / count,
                   .grad_norm = 2 * std::sqrt(run.facts.rarest_loss) / count};
  return {.loss = std::max(limit(usual.loss * allowance), rare.loss),
          .grad_norm = std::max(limit(usual.grad_norm * std::max(allowance, growth)),
                                run.options.spike_factor * rare.grad_norm)};
}

double ordinary_targets(int64_t samples) { return std::min(ordinary_batch, static_cast<double>(samples)); }

double excess_of(const StepReport& report, const Level& limit) {
  const double leeway = report.targets > 0 ? ordinary_targets(report.samples) / static_cast<double>(report.targets) : 1;
  return std::max(report.loss / limit.loss, report.grad_norm / limit.grad_norm) / std::max(leeway, 1.0);
}

Recurrence recurrence_with(const Run& run, int64_t step) {
  const Recurrence& before = run.state.spike.recurrence;
  const int64_t period = (step - 1) / std::min(run.facts.steps_per_epoch, longest_period);
  const int64_t count = period == before.period ? before.in_period + 1 : 1;
  return {.period = period, .in_period = count, .most = std::max(before.most, count)};
}

double clipped_norm(const Run& run, const StepReport& spike, double excess) {
  // A lone spike may be a typing error. The farther out it is, the less it may pull.
  double norm = std::max(median(run.state.spike.recent, &Level::grad_norm), usual_level(run).grad_norm / excess);
  // Many are data, which would never be learnt against the pull of all the other steps.
  const int64_t beyond_lone = recurrence_with(run, spike.step).most - most_lone_spikes;
  if (beyond_lone > 0) norm *= std::pow(100.0, static_cast<double>(beyond_lone));
  // Adam bounds each weight's step by itself. SGD gets Polyak's step, which to first order takes the loss to 0.
  const double full_rate = spike.learning_rate * run.facts.top_lr_scale / std::max(1 - run.facts.momentum, 0.01);
  const double polyak = spike.loss / (full_rate * spike.grad_norm);
  if (!run.facts.adaptive && polyak > 0) norm = std::min(norm, polyak);
  return std::min(norm, spike.grad_norm);
}

}  // namespace lockstep::guard
