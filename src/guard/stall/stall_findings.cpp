#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "guard/response.hpp"
#include "guard/stall/stall.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::guard {
namespace {

constexpr std::string_view collapse_advice =
    "Lower optimizer.lr or add schedule.warmup_steps. If that does not help, look at the scale of the data and of the "
    "initial weights.";

// Whether chance is that of one true node among `nodes`. Then k·ln 2 is no coincidence, even if a few scores stray.
bool is_ranking_among(double guess_loss, double nodes) {
  return nodes > 1 && std::abs((nodes * std::log(nodes)) - ((nodes - 1) * std::log(nodes - 1)) - guess_loss) < 1e-9;
}

// A sentence on a loss that has a meaning of its own, or on how it compares with guessing.
std::string explain_loss(const Run& run, double loss) {
  const RunFacts& facts = run.facts;
  if (!facts.guess_loss) return fmt::format("It began at {:.5g}.", run.state.spike.opening.loss);
  const double guess_loss = *facts.guess_loss;
  const auto near = [&](double known, double tolerance) { return std::abs(loss - known) <= tolerance * known; };
  if (facts.classes > 1 && near(std::log(static_cast<double>(facts.classes)), 0.02)) {
    return fmt::format("That is ln {0}, the loss of guessing among {0} classes.", facts.classes);
  }
  if (near(guess_loss, 0.05)) return fmt::format("That is {}, the loss of ignoring the input.", facts.guess_name);
  const double terms = std::round(loss / std::numbers::ln2);
  const double tolerance = is_ranking_among(guess_loss, terms) ? 1e-2 : 1e-4;
  if (terms >= 1 && terms <= 100 && near(terms * std::numbers::ln2, tolerance)) {
    return fmt::format("That is {:.0f}·ln 2, the loss when every score is zero.", terms);
  }
  return fmt::format("Ignoring the input would give {:.5g}, {}.", guess_loss, facts.guess_name);
}

GuardEvent stall_finding(const Run& run, std::string cause, std::string_view evidence) {
  const Moments loss = window_loss(run.state.stall).later;
  const LossAt& peak = run.state.peak;
  const std::string spike =
      run.blown_up(peak.loss / 2) ? fmt::format(" The loss spiked to {:.3g} at step {}.", peak.loss, peak.step) : "";
  return {.step = run.state.step,
          .guard = GuardKind::stall,
          .cause = std::move(cause),
          .message = fmt::format("at step {}, the loss is stuck near {:.5g}. {}\n  Cause: {}.{}", run.state.step,
                                 loss.mean(), explain_loss(run, loss.mean()), evidence, spike)};
}

GuardEvents warn_once(Run& run, const GuardEvent& finding, std::string_view advice) {
  if (!run.state.stall.warned.insert(finding.cause + " " + finding.tensor.value_or("")).second) return {};
  return {warn(finding, advice)};
}

// Units flicker, so each layer is taken as most of the window's probes saw it.
std::optional<LayerHealth> sickest_over(const std::vector<ProbeSummary>& probes) {
  ProbeSummary typical = probes.back();
  for (size_t layer = 0; layer < typical.layers.size(); ++layer) {
    std::vector<int64_t> counts;
    counts.reserve(probes.size());
    for (const ProbeSummary& probe : probes) counts.push_back(probe.layers.at(layer).dead);
    std::ranges::sort(counts);
    typical.layers[layer].dead = counts[(counts.size() - 1) / 2];
  }
  return sickest_layer(typical);
}

// The layers none of whose parameters get a gradient.
std::vector<std::string> starved_layers(const RunFacts& facts, const std::vector<size_t>& starved) {
  std::vector<std::string> layers;
  layers.reserve(starved.size());
  for (const size_t index : starved) layers.push_back(facts.parameters.at(index).layer);
  for (size_t index = 0; index < facts.parameters.size(); ++index) {
    if (!std::ranges::binary_search(starved, index)) std::erase(layers, facts.parameters[index].layer);
  }
  layers.erase(std::ranges::unique(layers).begin(), layers.end());
  return layers;
}

// A cause that training on will not mend.
std::optional<GuardEvent> find_collapse(const Run& run) {
  const StallState& state = run.state.stall;
  const WindowLoss loss = window_loss(state);
  const std::vector<size_t> starved = starved_parameters(state.blocks);
  const std::optional<LayerHealth> sickest = sickest_over(state.probes);
  const bool cut_off = may_be_cut_off(run, state.blocks) && sickest && sickest->dead == sickest->units;
  if (!cut_off && run.well_below_chance(loss.later.lowest_mean())) return std::nullopt;
  const auto constant_probes = std::ranges::count_if(state.probes, &ProbeSummary::constant_output);
  const bool constant = !starved.empty() && 2 * constant_probes > std::ssize(state.probes);
  // A constant output can still drift towards the mean of the targets, but that is not learning.
  if (!constant && !cut_off && (loss.falling() || run.does_without_dead_layers(loss.later))) return std::nullopt;

  const auto found = [&](std::string cause, std::string_view evidence, const std::string& tensor) {
    GuardEvent finding = stall_finding(run, std::move(cause), evidence);
    finding.tensor = tensor;
    return finding;
  };
  const bool seen_often = 2 * state.probes.size() > state.blocks.size();
  if (sickest && sickest->dead_fraction() >= collapsed_fraction && (seen_often || !starved.empty())) {
    return found("dead_units", describe(*sickest, run.facts), sickest->layer);
  }
  if (constant) {
    const std::string& name = run.facts.parameters.at(starved.back()).name;
    return found("constant_output",
                 fmt::format("the output no longer depends on the input, and no gradient reaches {}", name), name);
  }
  const std::vector<std::string> layers = starved_layers(run.facts, starved);
  if (layers.empty()) return std::nullopt;
  return found("zero_gradient",
               fmt::format("no gradient reaches {} {}", layers.size() == 1 ? "layer" : "layers", join_words(layers)),
               layers.back());
}

// A mostly dead layer alone is only worth a warning. With a loss that has climbed back, the model is coming apart.
std::optional<GuardEvent> find_relapse(const Run& run) {
  const WindowLoss loss = window_loss(run.state.stall);
  const std::optional<LayerHealth> sickest = sickest_over(run.state.stall.probes);
  // In file order, a loss also climbs when the data turns harder.
  if (!run.facts.shuffled || !sickest || sickest->dead_fraction() < worrying_fraction) return std::nullopt;
  const double level = loss.later.lowest_mean();
  if (loss.falling() || run.thriving(level) || run.does_without_dead_layers(loss.later)) return std::nullopt;

  const int64_t span = std::max(run.options.stall_window, run.state.curve.width);
  double lowest = level;
  for (int64_t last = span; last < run.state.step; last += span) {
    const Moments earlier = run.state.curve.between(last - span + 1, last);
    if (has_fallen(loss.later, earlier)) lowest = std::min(lowest, earlier.mean());
  }
  if (level <= scaled_up(lowest, 1.25)) return std::nullopt;
  GuardEvent finding = stall_finding(
      run, "dead_units", fmt::format("{}, and the loss has risen from {:.4g}", describe(*sickest, run.facts), lowest));
  finding.tensor = sickest->layer;
  return finding;
}

GuardEvents warn_of_dead_units(Run& run) {
  const std::optional<LayerHealth> sickest = sickest_over(run.state.stall.probes);
  if (!sickest || sickest->dead_fraction() < worrying_fraction) return {};
  return warn_once(run,
                   {.step = run.state.step,
                    .guard = GuardKind::stall,
                    .cause = "dead_units",
                    .message = fmt::format("at step {}, {}.", run.state.step, describe(*sickest, run.facts)),
                    .tensor = sickest->layer},
                   "A lower optimizer.lr from the start would keep more of them in use.");
}

GuardEvents answer_collapse(Run& run, const GuardEvent& collapse) {
  if (run.options.stall == GuardPolicy::warn) return warn_once(run, collapse, collapse_advice);
  if (run.options.stall == GuardPolicy::stop) return {stop_as_told(collapse, collapse_advice)};
  return {roll_back(run, collapse, collapse_advice)};
}

// No level of the losses tells a balance from a stall, so it takes a gradient that is gone.
GuardEvents judge_several_losses(Run& run) {
  const std::optional<LayerHealth> sickest = sickest_over(run.state.stall.probes);
  const bool mostly_dead = sickest && sickest->dead_fraction() >= collapsed_fraction;
  const std::vector<size_t> starved = starved_parameters(run.state.stall.blocks);
  const std::vector<std::string> layers = starved_layers(run.facts, starved);
  std::optional<size_t> loss = loss_without_gradient(run);
  if (!loss && !layers.empty() && mostly_dead && sickest->dead == sickest->units) {
    loss = std::ranges::find(run.facts.parameters, layers.back(), &GuardedParameter::layer)->loss;
  }
  if (!loss) return mostly_dead ? warn_of_dead_units(run) : GuardEvents{};

  const auto first = std::ranges::find(starved, *loss, [&](size_t index) { return run.facts.parameters[index].loss; });
  const std::string& tensor = run.facts.parameters[*first].name;
  const GuardEvent finding{
      .step = run.state.step,
      .guard = GuardKind::stall,
      .cause = mostly_dead ? "dead_units" : "zero_gradient",
      .message = fmt::format(
          "at step {}, the loss {} no longer trains its weights.\n  Cause: {}no gradient reaches {}.", run.state.step,
          quote(run.facts.losses[*loss]), mostly_dead ? describe(*sickest, run.facts) + ", and " : "", tensor),
      .tensor = mostly_dead ? sickest->layer : tensor};
  // A critic with a hinge loss rests like this until the generator has caught up.
  if (has_vanished(run, *loss))
    return warn_once(run, finding, "The loss is 0. If it is a critic's, and stays so, lower the critic's lr.");
  return answer_collapse(run, finding);
}

GuardEvents warn_of_chance_level(Run& run) {
  const WindowLoss loss = window_loss(run.state.stall);
  if (!run.state.stall.warmed_up || loss.falling() || !run.at_chance(loss.later)) return {};
  if (run.blown_up(loss.later.mean())) {
    return warn_once(run, stall_finding(run, "chance_level", "the updates overshoot, since it began far lower"),
                     "Lower optimizer.lr.");
  }
  return warn_once(
      run, stall_finding(run, "chance_level", "none is certain, since gradients flow and the weights move"),
      fmt::format("It may be a slow start. If it lasts, try another optimizer.lr, and see that {}.",
                  run.knows_chance() ? "the labels match the inputs" : "the model's loss is the one you mean"));
}

GuardEvents warn_of_forgetting(Run& run, const Moments& loss) {
  return warn_once(run,
                   {.step = run.state.step,
                    .guard = GuardKind::stall,
                    .cause = "chance_level",
                    .message = fmt::format("at step {}, the loss has risen to {:.4g}, from {:.4g} on the pretrained "
                                           "weights.\n  Cause: the updates have undone what the model knew.",
                                           run.state.step, loss.mean(), run.state.spike.opening.loss)},
                   "Start again with --fresh and a lower optimizer.lr.");
}

}  // namespace

GuardEvents judge_updates(Run& run) {
  const Stillness& still = run.state.stall.still;
  if (run.options.stall == GuardPolicy::off || still.grad_norm.count < run.options.stall_window) return {};
  // Weights also come to rest when their gradient has vanished, and then the rate is not the cause.
  const bool pushed = still.grad_norm.mean() > 0.01 * run.state.spike.opening.grad_norm;
  if (still.full_rate < 0 || (still.full_rate > 0 && !pushed)) return {};

  const GuardEvent finding{
      .step = run.state.step,
      .guard = GuardKind::stall,
      .cause = "zero_update",
      .message =
          fmt::format("the weights have not moved in the {} up to step {}.\n  Cause: the learning rate is {:.6g}{}.",
                      count_of(still.grad_norm.count, "step"), run.state.step, still.full_rate,
                      still.full_rate == 0 ? "" : ", too small for the precision of the weights")};
  constexpr std::string_view advice = "Raise optimizer.lr.";
  if (run.options.stall == GuardPolicy::warn) return warn_once(run, finding, advice);
  return {stop(finding, "more steps would change nothing", advice)};
}

std::optional<GuardEvent> stop_for_dead_units(const Run& run, const ProbeSummary& probe) {
  const std::optional<LayerHealth> sickest = sickest_layer(probe);
  if (!sickest || sickest->dead_fraction() < worrying_fraction) return std::nullopt;
  return stop_as_told(
      {.step = probe.step,
       .guard = GuardKind::stall,
       .cause = "dead_units",
       .message = fmt::format("at step {}, the run has collapsed: its last {} blew up, and {}.", probe.step,
                              count_of(run.state.skips.model_faults, "step"), describe(*sickest, run.facts)),
       .tensor = sickest->layer},
      collapse_advice);
}

GuardEvents judge_window(Run& run) {
  if (run.options.stall == GuardPolicy::off || run.state.step < run.options.stall_window) return {};
  if (window_loss(run.state.stall).later.count == 0) return {};
  if (run.has_several_losses()) return judge_several_losses(run);
  std::optional<GuardEvent> collapse = find_collapse(run);
  if (!collapse) collapse = find_relapse(run);
  if (collapse) return answer_collapse(run, *collapse);
  const Moments loss = window_loss(run.state.stall).later;
  if (run.has_forgotten(loss)) return warn_of_forgetting(run, loss);
  if (run.has_idle_units_by_nature(loss)) return {};
  // While a likelier cause is still being confirmed, "chance_level" would mislead.
  const bool no_cause = last_dead_fraction(run.state) < worrying_fraction &&
                        run.state.stall.still.grad_norm.count == 0 &&
                        starved_parameters(std::span(run.state.stall.blocks).last(1)).empty();
  return no_cause ? warn_of_chance_level(run) : warn_of_dead_units(run);
}

}  // namespace lockstep::guard
