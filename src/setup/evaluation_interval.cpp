#include "lockstep/setup/evaluation_interval.hpp"

#include <algorithm>
#include <array>

#include "lockstep/setup/usual_pass.hpp"

namespace lockstep {
namespace {

// Each divides the default checkpoint.every, so that those checkpoints have a score.
constexpr std::array<int64_t, 10> round_intervals{1, 2, 5, 10, 20, 25, 50, 100, 250, 500};
constexpr int64_t most_evaluations = 25;

/// Whether an evaluation takes a CPU no more than some milliseconds.
bool is_quick(const Model& model, const Dataset& data) {
  constexpr double reading_a_sample = 2e4;
  const Graph graph = model.build(usual_pass(data, 1), Pass::predict).graph;
  double flops = reading_a_sample;
  for (const Node& node : graph.nodes()) flops += graph.flops(node);
  return flops * static_cast<double>(data.size()) <= 5e8;
}

}  // namespace

bool keeps_old_interval(const RunSetup& setup) {
  return !setup.options.train.eval_every && setup.data.train.encoding().edition == 1;
}

int64_t evaluation_interval(const RunSetup& setup) {
  if (setup.options.train.eval_every) return *setup.options.train.eval_every;
  if (keeps_old_interval(setup)) return round_intervals.back();
  if (!setup.data.eval) return 0;
  const int64_t samples = setup.data.eval->size();
  int64_t least = divide_up(setup.total_steps(), most_evaluations);
  // A sample costs a third as much to evaluate as to train on, so this adds a sixth to the run's time at most.
  if (!is_quick(setup.model, *setup.data.eval))
    least = std::max(least, 2 * divide_up(samples, setup.sampler.batch_size(1)));
  return *std::ranges::lower_bound(round_intervals, std::min(least, round_intervals.back()));
}

// A few of a short run's evaluations are soon over, and would end it on any plateau.
int64_t least_patient_steps(const RunSetup& setup) {
  const TrainOptions& train = setup.options.train;
  if (!train.patience || train.eval_every || evaluation_interval(setup) == round_intervals.back()) return 0;
  return std::min(*train.patience, setup.total_steps()) * round_intervals.back();
}

}  // namespace lockstep
