#include "lockstep/planning/range_test.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/data/loader.hpp"
#include "lockstep/observe/progress_bar.hpp"
#include "lockstep/observe/text_plot.hpp"
#include "lockstep/runtime/executor.hpp"
#include "lockstep/setup/batch_norms.hpp"
#include "lockstep/setup/initial_weights.hpp"
#include "lockstep/setup/preprocessing.hpp"
#include "lockstep/setup/self_check.hpp"
#include "lockstep/setup/warnings.hpp"
#include "lockstep/train/diagnosis.hpp"
#include "planning/suggestion.hpp"

namespace lockstep {
namespace {

// Wide enough for SGD on unscaled data at one end, and for SGD on embeddings at the other.
constexpr double lowest_rate = 1e-7;
constexpr double highest_rate = 100;
constexpr int64_t default_steps = 181;
constexpr int64_t fewest_steps = 20;
constexpr int64_t most_steps = 100'000;
constexpr int most_skips_in_a_row = 5;

// All ranks see the same losses, so all end at the same step.
Curve sweep(const Environment& environment, const RunSetup& setup, Runtime& runtime, int64_t steps) {
  World& world = environment.world;
  Executor executor(runtime);
  executor.set_optimizer_state({});
  Loader loader(setup.data.train, setup.sampler, runtime.sharding());
  std::optional<ProgressBar> bar;
  if (world.is_leader() && environment.screen && environment.screen->is_live()) {
    bar.emplace(*environment.screen, [&] { return world.activity(); }).publish(StartEvent{.total_steps = steps});
  }

  Curve losses;
  int skips = 0;
  for (int64_t step = 1; step <= steps && skips < most_skips_in_a_row && !has_blown_up(losses); ++step) {
    world.set_step(step);
    world.advance("waiting for data");
    const double along = static_cast<double>(step - 1) / static_cast<double>(steps - 1);
    const double rate = lowest_rate * std::pow(highest_rate / lowest_rate, along);
    const StepReport report = run_step(executor, loader.fetch(step), {.learning_rate = rate});
    if (bar) bar->count_step(report, setup.sampler.epoch_of(step));
    if (report.outcome == StepOutcome::no_targets) continue;
    const bool counts = report.outcome == StepOutcome::applied && std::isfinite(report.loss);
    skips = counts ? 0 : skips + 1;
    if (counts) losses.push_back({.x = rate, .y = report.loss});
  }
  if (losses.size() < least_losses && skips == 0 && !has_blown_up(losses)) {
    throw SharedError(
        ExitCode::bad_input,
        fmt::format("{}: only {} of {} steps had a label that is not ignored\n  Raise train.global_batch, or --steps.",
                    setup.options.origin, losses.size(), steps));
  }
  return losses;
}

// The sweep has scaled every group's rate alike.
std::vector<RateSetting> settings_for(double rate, const OptimizerOptions& optimizer) {
  std::vector<RateSetting> settings;
  for (size_t index = 0; index < optimizer.groups.size(); ++index) {
    const ParameterGroup& group = optimizer.groups[index];
    if (group.inherits_lr || optimizer.lr_scale(group) == 0) continue;
    const bool is_outer = index + 1 == optimizer.groups.size();
    settings.push_back({.key = is_outer ? "optimizer.lr" : fmt::format("optimizer.groups.{}.lr", index),
                        .lr = rate * optimizer.lr_scale(group)});
  }
  return settings;
}

std::string judge_config(double config_lr, double suggested) {
  constexpr double near = 4;
  const double ratio = config_lr / suggested;
  if (ratio > near) return fmt::format("is {:.0f} times that, and may be too large", ratio);
  if (ratio < 1 / near) return "is far below that, and may be too small";
  return "is close to that";
}

}  // namespace

RangeTest find_rate(const Environment& environment, const RunOptions& options, std::optional<int64_t> steps) {
  World& world = environment.world;
  if (steps && (*steps < fewest_steps || *steps > most_steps)) {
    throw SharedError(ExitCode::bad_input,
                      fmt::format("--steps must be from {} to {}, not {}", fewest_steps, most_steps, *steps));
  }
  RunOptions shuffled = with_preprocessing(environment, options, /*fresh=*/true);
  shuffled.data.shuffle = true;  // In a sorted file, the order would move the loss more than the rate does.
  RunSetup setup = open_setup(world, shuffled);
  if (world.is_leader()) tell_of(setup, environment.terminal);
  if (world.is_leader() && setup.model.loss_names().size() > 1) {
    environment.terminal.publish(
        Notice{.text = "this follows the total size of the model's losses\n  If they pull against each other, as in a "
                       "GAN, it shows only where the rate is too high.",
               .warning = true});
  }
  check_batch_norms(world, setup, world.size(), environment.terminal);
  Workload workload = setup.workload();
  workload.eval_samples = workload.probe_samples = 0;
  Device device = open_checked_device(environment, setup.options);
  const StateDict weights = make_initial_weights(world, setup, options.model.init_from, &environment.terminal);
  setup.model.keep_frozen_as_in(weights);
  Runtime runtime(world, device, setup.model, workload);
  runtime.set_weights(weights);

  Curve losses = sweep(environment, setup, runtime, steps.value_or(default_steps));
  if (losses.size() < least_losses) {
    throw SharedError(
        ExitCode::bad_input,
        fmt::format("{}: the loss is not finite even at a rate of {:g}\n  Look for a NaN or a huge value in "
                    "the data: lockstep train names such samples.",
                    options.origin, lowest_rate));
  }
  const RateSuggestion suggestion = suggest_rate(losses);
  return {.losses = std::move(losses),
          .suggestion = suggestion,
          .config_lr = options.optimizer.lr(),
          .settings = settings_for(suggestion.lr, options.optimizer)};
}

std::string to_text(const RangeTest& test) {
  const double rate = test.suggestion.lr;
  const std::string advice =
      test.suggestion.loss_fell
          ? fmt::format("The config's {:g} {}.", test.config_lr, judge_config(test.config_lr, rate))
          : "The loss did not clearly fall at any rate, so this one only does no harm. Check the labels and the\n"
            "model, or try a longer test with --steps 1000.";
  std::string flags;
  for (const auto& [key, lr] : test.settings) flags += fmt::format(" --set {}={:g}", key, lr);
  return fmt::format(
      "Smoothed loss, by learning rate\n{}\nSuggested rate: {:g}. {}\nTo train with it, add:{}\n"
      "If this config has been trained before, add --fresh too.\n",
      draw({.curve = as_plotted(test.losses), .height = 12, .logarithmic = true, .marked_x = rate}), rate, advice,
      flags);
}

}  // namespace lockstep
