#include "runtime/step/report_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

// The host's copy.
struct Records {
  Records(std::byte* base, const RecordLayout& layout)
      : loss_sums(layout.loss_sums.in(base)),
        notes(layout.notes.in(base)),
        squares(layout.squares.in(base)),
        effect(layout.effect.in(base).data()),
        state(layout.state.in(base).data()) {}

  std::span<ops::LossSums> loss_sums;
  std::span<RankNote> notes;
  std::span<double> squares;
  const ops::UpdateEffect* effect;
  const ops::StepState* state;
};

RankReport report_rank(const Records& records, int rank, Shard slots) {
  ops::LossSums sum{};
  for (const ops::LossSums& slot : records.loss_sums.subspan(slots.first, slots.count)) {
    sum.loss += slot.loss;
    sum.targets += slot.targets;
    sum.nonfinite += slot.nonfinite;
  }
  // A lone rank's gradient is not checked on its own, since the sum tells as much.
  const bool bad_gradient = records.notes.size() == 1 ? !std::isfinite(records.state->grad_norm) : sum.nonfinite > 0;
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

void read_report(std::byte* records, const Exchange& exchange, size_t trained, StepReport& report) {
  const Records step(records, exchange.record_layout());
  report.outcome = static_cast<StepOutcome>(step.state->outcome);
  report.learning_rate = step.state->learning_rate;
  report.loss = step.state->loss;
  report.grad_norm = step.state->grad_norm;
  report.weights_changed = step.effect->changed > 0;
  report.weights_nonfinite = step.effect->nonfinite > 0;
  report.stop_requested = any(step.notes, &RankNote::stop);
  report.save_requested = any(step.notes, &RankNote::save);

  report.ranks.resize(step.notes.size());
  for (int rank = 0; rank < std::ssize(report.ranks); ++rank) {
    report.ranks[rank] = report_rank(step, rank, exchange.loss_slots(rank, report.samples));
  }
  double targets = 0;
  report.targets = 0;
  for (const ops::LossSums& sums : step.loss_sums) {
    targets += sums.targets;
    report.targets += std::llround(sums.count);
  }
  if (report.outcome == StepOutcome::no_targets) report.loss = std::numeric_limits<double>::quiet_NaN();
  report.tensor_grad_norms.resize(trained);
  for (size_t i = 0; i < trained; ++i) report.tensor_grad_norms[i] = std::sqrt(step.squares[i]) / targets;
}

}  // namespace lockstep
