#include "runtime/report_reader.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/plans.hpp"

namespace lockstep {
namespace {

std::vector<RankReport> report_ranks(const Records& records, const Workload& workload, int64_t samples) {
  const auto ranks = static_cast<int>(records.notes.size());
  std::vector<RankReport> reports;
  reports.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const Share slots = tally_slots(workload, workload.sharding(rank, ranks), samples);
    ops::Tally sum{};
    for (const ops::Tally& tally : records.tallies.subspan(slots.first, slots.count)) {
      sum.loss += tally.loss;
      sum.targets += tally.targets;
      sum.nonfinite += tally.nonfinite;
    }
    // A lone rank's gradient is not checked on its own, since the sum tells as much.
    const bool bad_gradient = ranks == 1 ? !std::isfinite(records.state->grad_norm) : sum.nonfinite > 0;
    reports.push_back({.loss = sum.loss / sum.targets,
                       .nonfinite = bad_gradient || !std::isfinite(sum.loss),
                       .busy_ms = records.notes[rank].busy_ms});
  }
  return reports;
}

}  // namespace

StepReport read_report(const Records& records, const Workload& workload, int64_t step, int64_t samples) {
  StepReport report{.step = step,
                    .outcome = static_cast<StepOutcome>(records.state->outcome),
                    .samples = samples,
                    .learning_rate = records.state->learning_rate,
                    .loss = records.state->loss,
                    .grad_norm = records.state->grad_norm,
                    .ranks = report_ranks(records, workload, samples),
                    .weights_changed = records.effect->changed > 0,
                    .weights_nonfinite = records.effect->nonfinite > 0,
                    .stop_requested = std::ranges::any_of(records.notes, [](RankNote note) { return note.stop > 0; }),
                    .save_requested = std::ranges::any_of(records.notes, [](RankNote note) { return note.save > 0; })};
  double targets = 0;
  for (const ops::Tally& tally : records.tallies) targets += tally.targets;
  report.tensor_grad_norms.reserve(records.squares.size());
  for (const double squares : records.squares) report.tensor_grad_norms.push_back(std::sqrt(squares) / targets);
  return report;
}

}  // namespace lockstep
