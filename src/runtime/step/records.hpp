#pragma once

// The small buffer through which a step runs without the host. Its first values come with the step's input, and the
// host reads it back afterwards. It is one piece, so that each way takes one copy.

#include <span>

#include "lockstep/ops/decide_descents.hpp"
#include "runtime/plan/memory_plan.hpp"

namespace lockstep {

/// What one rank tells the others. It rides on the all-reduce of the loss, with 0 in the other ranks' places.
struct RankNote {
  double step;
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
  size_t own_effects = 0;  ///< 1 on several hosts.
  size_t losses = 1;
  size_t descents = 0;
  size_t descending_tensors = 0;  ///< The trained ones, if there are descents.
};

struct RecordLayout {
  explicit RecordLayout(const RecordCounts& counts)
      : losses(counts.losses),
        loss_sums{0, counts.loss_slots * counts.losses},
        notes{loss_sums.end(), counts.ranks},
        ranges{notes.end(), counts.fixed_point_tensors},
        squares{ranges.end(), counts.tensors},
        effect{squares.end(), 1},
        own_effect{effect.end(), counts.own_effects},
        scales{own_effect.end(), counts.fixed_point_tensors},
        control{scales.end(), 1},
        descent_controls{control.end(), counts.descents},
        descent_of{descent_controls.end(), counts.descending_tensors},
        state{descent_of.end(), 1},
        descent_states{state.end(), counts.descents} {}

  /// All but the states, which alone are kept from step to step.
  size_t fresh_bytes() const { return state.offset; }
  size_t bytes() const { return descent_states.end(); }
  /// What the updates of one of the `Descents` read.
  Address state_of(size_t descent, Address records) const {
    return descent_states.count == 0 ? state.in(records) : descent_states.in(records).after<ops::StepState>(descent);
  }

  size_t losses;

  // The first three are all-reduced as one, before the decision. A sharded exchange takes the fourth along.
  RecordArray<ops::LossSums> loss_sums;  ///< By slot, and then by loss.
  RecordArray<RankNote> notes;
  RecordArray<ops::FixedPointRange> ranges;
  RecordArray<double> squares;  ///< Each tensor's sum of squared gradients.
  RecordArray<ops::UpdateEffect> effect;
  RecordArray<ops::UpdateEffect> own_effect;  ///< From before its all-reduce, which a lost host may spoil.
  RecordArray<double> scales;                 ///< Each tensor's fixed-point scale.
  RecordArray<ops::StepControl> control;
  RecordArray<ops::DescentControl> descent_controls;
  RecordArray<double> descent_of;
  RecordArray<ops::StepState> state;
  RecordArray<ops::StepState> descent_states;
};

}  // namespace lockstep
