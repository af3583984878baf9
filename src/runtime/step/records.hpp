#pragma once

// The small buffer through which a step runs without the host. Its first values come with the step's input, and the
// host reads it back afterwards. It is one piece, so that each way takes one copy.

#include <span>

#include "lockstep/ops/step_records.hpp"
#include "runtime/plan/memory_plan.hpp"

namespace lockstep {

/// What one rank tells the others. It rides on the all-reduce of the loss, with 0 in the other ranks' places.
struct RankNote {
  double stop;
  double save;
  double busy_ms;
  double data_ms;
  double compute_ms;
  double wait_ms;
};

/// Some records of one type, at an offset into the buffer.
template <typename Record>
struct RecordArray {
  size_t offset = 0;
  size_t count = 0;

  size_t end() const { return offset + (count * sizeof(Record)); }
  /// In a copy on the host.
  std::span<Record> in(std::byte* records) const { return {reinterpret_cast<Record*>(records + offset), count}; }
  /// On the device.
  Address in(Address records) const { return records.after<std::byte>(offset); }
};

struct RecordCounts {
  size_t loss_slots = 0;
  size_t ranks = 0;
  size_t tensors = 0;
  size_t fixed_point_tensors = 0;
};

struct RecordLayout {
  explicit RecordLayout(const RecordCounts& counts)
      : loss_sums{0, counts.loss_slots},
        notes{loss_sums.end(), counts.ranks},
        ranges{notes.end(), counts.fixed_point_tensors},
        squares{ranges.end(), counts.tensors},
        effect{squares.end(), 1},
        scales{effect.end(), counts.fixed_point_tensors},
        control{scales.end(), 1},
        state{control.end(), 1} {}

  /// All but the state, which alone is kept from step to step.
  size_t fresh_bytes() const { return state.offset; }
  size_t bytes() const { return state.end(); }

  // The first three are all-reduced as one, before the decision. A sharded exchange takes the fourth along.
  RecordArray<ops::LossSums> loss_sums;
  RecordArray<RankNote> notes;
  RecordArray<ops::FixedPointRange> ranges;
  RecordArray<double> squares;  ///< Each tensor's sum of squared gradients.
  RecordArray<ops::UpdateEffect> effect;
  RecordArray<double> scales;  ///< Each tensor's fixed-point scale.
  RecordArray<ops::StepControl> control;
  RecordArray<ops::StepState> state;
};

}  // namespace lockstep
