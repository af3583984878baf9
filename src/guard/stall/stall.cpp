#include "guard/stall/stall.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep::guard {
namespace {

constexpr int64_t blocks_in_a_window = 5;
constexpr double most_steps = 0.8;
// Rounding swallows a smaller change in all weights but the few that happen to lie next to 0.
constexpr double least_move = 1e-10;
// A probe costs a third of a step on as many samples, so this many samples between probes hold them to 0.5%.
constexpr int64_t samples_between_probes = Probe::samples * 200 / 3;

int64_t block_steps(const Run& run) { return divide_up(run.options.stall_window, blocks_in_a_window); }

bool is_constant(const Probe::Output& output) {
  return output.max - output.min <= 1e-6F * std::max(std::abs(output.min), std::abs(output.max));
}

}  // namespace

void record_step(Run& run, const StepReport& report, double rate_fraction) {
  StallState& state = run.state.stall;
  state.open.loss.add(report.loss);
  state.open.starved_steps.resize(report.tensor_grad_norms.size());
  // A batch that the model already fits has nothing to teach it.
  if (!run.fitted(report.loss)) {
    for (size_t i = 0; i < report.tensor_grad_norms.size(); ++i) {
      const bool has_targets = report.losses.empty() || report.losses[run.facts.parameters[i].loss].has_value();
      state.open.starved_steps[i] += has_targets && report.tensor_grad_norms[i] == 0 ? 1 : 0;
    }
  }

  const bool at_full_rate = rate_fraction >= 0.9;
  state.warmed_up = state.warmed_up || at_full_rate;
  const double reach = report.learning_rate * run.facts.top_lr_scale * (run.facts.adaptive ? 1 : report.grad_norm);
  if (report.weights_changed && reach > least_move) {
    state.still = {};
    return;
  }
  state.still.grad_norm.add(report.grad_norm);
  if (at_full_rate || run.facts.base_rate == 0) state.still.full_rate = report.learning_rate;
}

bool close_block(Run& run) {
  const int64_t step = run.state.step;
  if (step % block_steps(run) != 0) return false;
  StallState& state = run.state.stall;
  state.open.last_step = step;
  state.blocks.push_back(std::exchange(state.open, {}));
  std::erase_if(state.blocks, [&](const Block& block) { return block.last_step <= step - run.options.stall_window; });
  return true;
}

ProbeSummary summarise(const Probe& probe, int64_t step) {
  ProbeSummary summary{.step = step,
                       .constant_output = !probe.outputs.empty() && std::ranges::all_of(probe.outputs, is_constant)};
  for (const Probe::Activation& activation : probe.activations) {
    summary.layers.push_back({.layer = activation.layer,
                              .type = activation.type,
                              .dead = activation.dead_units(),
                              .units = std::ssize(activation.live_fractions)});
  }
  return summary;
}

void record_probe(Run& run, const Probe& probe) {
  std::vector<ProbeSummary>& probes = run.state.stall.probes;
  const int64_t step = run.state.step;
  std::erase_if(probes, [&](const ProbeSummary& old) { return old.step <= step - run.options.stall_window; });
  probes.push_back(summarise(probe, step));
}

bool probe_due(const Run& run, const Outlook& outlook, int64_t step) {
  const int64_t block = block_steps(run);
  if (run.options.stall == GuardPolicy::off || step % block != 0) return false;
  const std::vector<ProbeSummary>& probes = run.state.stall.probes;
  const int64_t waited = step - (probes.empty() ? 0 : probes.back().step);
  if (waited <= 0) return false;
  if (outlook.learning) {
    return waited >= std::max(run.options.stall_window, samples_between_probes / run.facts.global_batch);
  }
  const bool suspect = outlook.starved || last_dead_fraction(run.state) >= worrying_fraction;
  return suspect || waited >= 3 * block || step % round_up(run.options.stall_window, block) == 0;
}

std::optional<LayerHealth> sickest_layer(const ProbeSummary& probe) {
  const auto sickest = std::ranges::max_element(probe.layers, {}, &LayerHealth::dead_fraction);
  return sickest == probe.layers.end() ? std::nullopt : std::optional(*sickest);
}

double last_dead_fraction(const State& state) {
  return state.stall.probes.empty() ? 0 : state.stall.probes.back().dead_fraction();
}

std::string describe(const LayerHealth& layer, const RunFacts& facts) {
  const bool saturates = facts.saturating_layers.contains(layer.layer);
  return fmt::format("{} {} units of layer {} ({}) are {}",
                     layer.dead == layer.units ? "all" : fmt::format("{} of the", layer.dead), layer.units, layer.layer,
                     layer.type, saturates ? "saturated" : "dead");
}

WindowLoss window_loss(const StallState& state) {
  WindowLoss loss;
  const size_t count = state.blocks.size();
  for (size_t i = 0; i < count / 2; ++i) {
    loss.earlier += state.blocks[i].loss;
    loss.later += state.blocks[count - 1 - i].loss;
  }
  if (count == 1) loss.later = state.blocks[0].loss;
  return loss;
}

std::vector<size_t> starved_parameters(std::span<const Block> blocks) {
  int64_t steps = 0;
  std::vector<int64_t> totals;
  for (const Block& block : blocks) {
    steps += block.loss.count;
    totals.resize(std::max(totals.size(), block.starved_steps.size()));
    for (size_t i = 0; i < block.starved_steps.size(); ++i) totals[i] += block.starved_steps[i];
  }
  std::vector<size_t> starved;
  for (size_t i = 0; i < totals.size(); ++i) {
    if (static_cast<double>(totals[i]) >= most_steps * static_cast<double>(steps)) starved.push_back(i);
  }
  return starved;
}

std::optional<size_t> loss_without_gradient(const Run& run) {
  const std::vector<GuardedParameter>& parameters = run.facts.parameters;
  const std::vector<size_t> starved = starved_parameters(run.state.stall.blocks);
  for (size_t loss = 0; loss < run.facts.losses.size(); ++loss) {
    const auto count = std::ranges::count(starved, loss, [&](size_t index) { return parameters.at(index).loss; });
    if (2 * count > std::ranges::count(parameters, loss, &GuardedParameter::loss)) return loss;
  }
  return std::nullopt;
}

bool has_vanished(const Run& run, size_t loss) {
  if (loss >= run.state.losses.size()) return false;
  const LossHistory& history = run.state.losses[loss];
  return history.recent_size < 0.01 * history.first;
}

bool may_be_cut_off(const Run& run, std::span<const Block> blocks) {
  return !run.knows_chance() && 2 * starved_parameters(blocks).size() >= run.facts.parameters.size();
}

}  // namespace lockstep::guard
