#pragma once

// How the two buffers that cross between host and device in every step are laid out. Each is one piece, so that it
// takes one copy, and the same view serves for the host's copy and for the device's addresses.

#include <span>
#include <vector>

#include "lockstep/device/stream.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep {

/// What one rank tells the others. It rides on the all-reduce of the tallies, with 0 in the other ranks' places.
struct RankNote {
  double stop;
  double save;
  double busy_ms;
  double data_ms;
  double compute_ms;
  double wait_ms;
};

/// From the device: a step's sums and their outcome.
struct Records {
  // The first three are all-reduced as one, before the decision. So is the fourth, where the update is sliced.
  std::span<ops::LossSums> tallies;
  std::span<RankNote> notes;
  std::span<ops::FixedPointRange> ranges;
  std::span<double> squares;
  std::span<ops::UpdateEffect> effects;
  double* fence;  ///< Its all-reduce only makes the ranks wait for each other.
  ops::StepState* state;
};

struct RecordLayout {
  size_t slots = 0;  ///< A tally for each rank, or in reproducible mode for each micro-batch.
  size_t ranks = 0;
  size_t tensors = 0;
  bool has_ranges = false;
  size_t updates = 0;  ///< The most launches that a rank updates its weights with.

  size_t ranges() const { return has_ranges ? tensors : 0; }
  size_t summed_bytes() const {
    return (slots * sizeof(ops::LossSums)) + (ranks * sizeof(RankNote)) + (ranges() * sizeof(ops::FixedPointRange));
  }
  /// All but the state, which alone is kept from step to step.
  size_t fresh_bytes() const {
    return summed_bytes() + (tensors * sizeof(double)) + (updates * sizeof(ops::UpdateEffect)) + sizeof(double);
  }
  size_t bytes() const { return fresh_bytes() + sizeof(ops::StepState); }

  Records view(std::byte* base) const {
    return {.tallies = take<ops::LossSums>(base, slots),
            .notes = take<RankNote>(base, ranks),
            .ranges = take<ops::FixedPointRange>(base, ranges()),
            .squares = take<double>(base, tensors),
            .effects = take<ops::UpdateEffect>(base, updates),
            .fence = take<double>(base, 1).data(),
            .state = take<ops::StepState>(base, 1).data()};
  }

 private:
  template <typename Record>
  static std::span<Record> take(std::byte*& next, size_t count) {
    const std::span records(reinterpret_cast<Record*>(next), count);
    next += records.size_bytes();
    return records;
  }
};

struct InputHeader {
  ops::StepControl* control;
  double* scales;      ///< For each tensor, in reproducible mode.
  std::byte* records;  ///< The first values of the records.
};

/// Which row of the whole tables each row of a group's small ones stands for. The two differ in the rows that a step
/// does not need, which are read from row 0 and not written back.
struct RowIds {
  int32_t* read;
  int32_t* written;
};

/// To the device: a header, the ids of the small tables' rows, then each micro-batch in a slot of its own, so that each
/// is aligned. A slot has an array for each field, and then the samples' random keys.
struct InputLayout {
  RecordLayout records;
  std::vector<size_t> field_bytes;  ///< Of one sample.
  size_t slot_samples = 0;
  size_t slots = 0;
  std::vector<size_t> group_rows;  ///< For each group of ids.

  size_t bytes(size_t used_slots) const {
    return ids_offset(group_rows.size()) + (used_slots * (field_offset(field_bytes.size()) + padded(sizeof(uint64_t))));
  }

  InputHeader header(std::byte* base) const {
    std::byte* scales = base + sizeof(ops::StepControl);
    return {.control = reinterpret_cast<ops::StepControl*>(base),
            .scales = reinterpret_cast<double*>(scales),
            .records = scales + (records.ranges() * sizeof(double))};
  }

  RowIds row_ids(std::byte* base, size_t group) const {
    auto* read = reinterpret_cast<int32_t*>(base + ids_offset(group));
    return {.read = read, .written = read + (list_bytes(group) / sizeof(int32_t))};
  }

  std::byte* field(std::byte* base, size_t slot, size_t index) const {
    return base + bytes(slot) + field_offset(index);
  }
  std::byte* keys(std::byte* base, size_t slot) const { return field(base, slot, field_bytes.size()); }

 private:
  size_t list_bytes(size_t group) const { return round_up(group_rows[group] * sizeof(int32_t), buffer_alignment); }

  size_t ids_offset(size_t group) const {
    const size_t header = sizeof(ops::StepControl) + (records.ranges() * sizeof(double)) + records.bytes();
    size_t offset = round_up(header, buffer_alignment);
    for (size_t before = 0; before < group; ++before) offset += 2 * list_bytes(before);
    return offset;
  }

  size_t field_offset(size_t index) const {
    size_t offset = 0;
    for (size_t before = 0; before < index; ++before) offset += padded(field_bytes[before]);
    return offset;
  }

  size_t padded(size_t sample_bytes) const { return round_up(slot_samples * sample_bytes, buffer_alignment); }
};

}  // namespace lockstep
