#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/core/tensor_type.hpp"
#include "lockstep/device/stream.hpp"

namespace lockstep {

/// Offsets into the one buffer that goes to the device in each step. It has a header, the ids of the rows that sparse
/// embeddings gather, and then each micro-batch in a slot of its own, so that each is aligned. A slot has an array for
/// each of a pass's inputs: the fields, the samples' random keys, the step's, and any `PackedInputs`.
struct InputLayout {
  size_t header_bytes = 0;          ///< For the first values of the step's records.
  std::vector<size_t> group_rows;   ///< For each group of ids.
  std::vector<size_t> array_bytes;  ///< The most that any pass has.
  size_t slots = 1;

  size_t bytes(size_t used_slots) const {
    return read_ids(group_rows.size()) + (used_slots * arrays_before(array_bytes.size()));
  }

  /// Which row of the whole tables each of a group's gathered rows is read from. Those that a step does not need are
  /// read from row 0.
  size_t read_ids(size_t group) const {
    size_t offset = round_up(header_bytes, buffer_alignment);
    for (size_t before = 0; before < group; ++before) offset += 2 * list_bytes(before);
    return offset;
  }
  /// The same, but those are not written back.
  size_t written_ids(size_t group) const { return read_ids(group) + list_bytes(group); }

  size_t array(size_t slot, size_t index) const { return bytes(slot) + arrays_before(index); }

 private:
  size_t list_bytes(size_t group) const { return round_up(group_rows[group] * sizeof(int32_t), buffer_alignment); }

  size_t arrays_before(size_t index) const {
    size_t offset = 0;
    for (size_t before = 0; before < index; ++before) offset += round_up(array_bytes[before], buffer_alignment);
    return offset;
  }
};

}  // namespace lockstep
