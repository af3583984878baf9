#include "runtime/step/report_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/plan/plans.hpp"

namespace lockstep {
namespace {

RankReport report_rank(const Records& records, const Workload& workload, int rank, int64_t samples) {
  const auto ranks = static_cast<int>(records.notes.size());
  const Share slots = tally_slots(workload, workload.sharding(rank, ranks), samples);
  ops::LossSums sum{};
  for (const ops::LossSums& tally : records.tallies.subspan(slots.first, slots.count)) {
    sum.loss += tally.loss;
    sum.targets += tally.targets;
    sum.nonfinite += tally.nonfinite;
  }
  // A lone rank's gradient is not checked on its own, since the sum tells as much.
  const bool bad_gradient = ranks == 1 ? !std::isfinite(records.state->grad_norm) : sum.nonfinite > 0;
  const RankNote& note = records.notes[rank];
  return {.loss = sum.loss / sum.targets,
          .nonfinite = bad_gradient || !std::isfinite(sum.loss),
          .busy_ms = note.busy_ms,
          .data_ms = note.data_ms,
          .compute_ms = note.compute_ms,
          .wait_ms = note.wait_ms};
}

template <typename Record>
bool any(std::span<Record> records, double Record::* flag) {
  return std::ranges::any_of(records, [&](const Record& record) { return record.*flag > 0; });
}

}  // namespace

void read_report(const Records& records, const Workload& workload, size_t trained, StepReport& report) {
  report.outcome = static_cast<StepOutcome>(records.state->outcome);
  report.learning_rate = records.state->learning_rate;
  report.loss = records.state->loss;
  report.grad_norm = records.state->grad_norm;
  report.weights_changed = any(records.effects, &ops::UpdateEffect::changed);
  report.weights_nonfinite = any(records.effects, &ops::UpdateEffect::nonfinite);
  report.stop_requested = any(records.notes, &RankNote::stop);
  report.save_requested = any(records.notes, &RankNote::save);

  report.ranks.resize(records.notes.size());
  for (int rank = 0; rank < std::ssize(report.ranks); ++rank) {
    report.ranks[rank] = report_rank(records, workload, rank, report.samples);
  }
  double targets = 0;
  report.targets = 0;
  for (const ops::LossSums& sums : records.tallies) {
    targets += sums.targets;
    report.targets += std::llround(sums.count);
  }
  if (report.outcome == StepOutcome::no_targets) report.loss = std::numeric_limits<double>::quiet_NaN();
  report.tensor_grad_norms.resize(trained);
  for (size_t i = 0; i < trained; ++i) report.tensor_grad_norms[i] = std::sqrt(records.squares[i]) / targets;
}

}  // namespace lockstep
