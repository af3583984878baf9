#include "runtime/step/report_reader.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lockstep {
namespace {

// The host's copy.
struct Records {
  Records(std::byte* base, const RecordLayout& layout)
      : losses(layout.losses),
        loss_sums(layout.loss_sums.in(base)),
        notes(layout.notes.in(base)),
        squares(layout.squares.in(base)),
        effect(layout.effect.in(base).data()),
        state(layout.state.in(base).data()) {}

  Shard all_slots() const { return {.first = 0, .count = static_cast<int64_t>(loss_sums.size() / losses)}; }

  ops::LossSums total(size_t loss, Shard slots) const {
    ops::LossSums sum{};
    for (int64_t slot = slots.first; slot < slots.first + slots.count; ++slot) {
      const ops::LossSums& part = loss_sums[(slot * losses) + loss];
      sum.loss += part.loss;
      sum.targets += part.targets;
      sum.count += part.count;
      sum.nonfinite += part.nonfinite;
    }
    return sum;
  }

  size_t losses;
  std::span<ops::LossSums> loss_sums;
  std::span<RankNote> notes;
  std::span<double> squares;
  const ops::UpdateEffect* effect;
  const ops::StepState* state;
};

RankReport report_rank(const Records& records, int rank, Shard slots) {
  const ops::LossSums sum = records.total(0, slots);
  bool bad_loss = false;
  for (size_t loss = 0; loss < records.losses; ++loss)
    bad_loss = bad_loss || !std::isfinite(records.total(loss, slots).loss);
  // A lone rank's gradient is not checked on its own, since the sum tells as much.
  const bool bad_gradient = records.notes.size() == 1 ? !std::isfinite(records.state->grad_norm) : sum.nonfinite > 0;
  const RankNote& note = records.notes[rank];
  return {.loss = sum.loss / sum.targets,
          .nonfinite = bad_gradient || bad_loss,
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

void read_report(std::byte* records, const Exchange& exchange, const Replica& replica, StepReport& report) {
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
  report.targets = std::llround(step.total(0, step.all_slots()).count);
  if (report.outcome == StepOutcome::no_targets) report.loss = std::numeric_limits<double>::quiet_NaN();
  report.losses.resize(step.losses > 1 ? step.losses : 0);
  report.tensor_grad_norms.resize(replica.flat.trained);
  for (size_t loss = 0; loss < step.losses; ++loss) {
    const ops::LossSums sum = step.total(loss, step.all_slots());
    const bool sits_out = step.losses > 1 && sum.count == 0;
    if (step.losses > 1) report.losses[loss] = sits_out ? std::nullopt : std::optional(sum.loss / sum.targets);
    for (size_t i = 0; i < replica.flat.trained; ++i) {
      if (replica.model.parameters()[replica.flat.summed[i]].loss != loss) continue;
      report.tensor_grad_norms[i] = std::sqrt(step.squares[i]) / (sits_out ? 1 : sum.targets);
    }
  }
}

}  // namespace lockstep
