#include "train/details.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lockstep {
namespace {

constexpr int64_t details_in_a_run = 200;

// The layer may be listed already: it has several tensors, or is a tower's and is used at both ends of an edge.
LayerDetails& entry_for(std::vector<LayerDetails>& layers, const std::string& name) {
  const auto found = std::ranges::find(layers.rbegin(), layers.rend(), name, &LayerDetails::name);
  return found != layers.rend() ? *found : layers.emplace_back(LayerDetails{.name = name});
}

}  // namespace

DetailsFeed::DetailsFeed(const RunSetup& setup)
    : setup_(setup),
      every_(round_up(divide_up(setup.total_steps(), details_in_a_run), setup.options.train.log_every)) {}

std::optional<Details> DetailsFeed::observe(const StepReport& report) {
  totals_.resize(report.ranks.size());
  for (size_t rank = 0; rank < totals_.size(); ++rank) {
    totals_[rank].data_ms += report.ranks[rank].data_ms;
    totals_[rank].compute_ms += report.ranks[rank].compute_ms;
    totals_[rank].wait_ms += report.ranks[rank].wait_ms;
  }
  ++steps_;
  if (report.step != 1 && report.step != setup_.total_steps() && !is_due(report.step, every_)) return std::nullopt;

  Details details{.step = report.step};
  auto norm = report.tensor_grad_norms.begin();
  for (const Parameter& parameter : setup_.model.parameters()) {
    if (parameter.role != Role::trained || report.targets == 0) continue;
    std::optional<double>& layer_norm = entry_for(details.layers, parameter.layer).grad_norm;
    layer_norm = std::hypot(layer_norm.value_or(0), *norm++);
  }
  const auto steps = static_cast<double>(std::exchange(steps_, 0));
  for (RankTimes& total : totals_) {
    const auto [data, compute, wait] = std::exchange(total, {});
    details.ranks.push_back({.data_ms = data / steps, .compute_ms = compute / steps, .wait_ms = wait / steps});
  }
  return details;
}

Details details_of(const Probe& probe, int64_t step) {
  Details details{.step = step};
  for (const Probe::Activation& activation : probe.activations) {
    const double fraction =
        static_cast<double>(activation.dead_units()) / static_cast<double>(activation.live_fractions.size());
    std::optional<double>& worst = entry_for(details.layers, activation.layer).dead_fraction;
    worst = std::max(worst.value_or(0), fraction);
  }
  return details;
}

}  // namespace lockstep
