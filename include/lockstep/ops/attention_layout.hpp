#pragma once

// Where the attention ops' numbers lie, for their kernels. A *row* is one of the n·t tokens.

#include "lockstep/ops/attention.hpp"

namespace lockstep::ops {

/// The queries, the keys or the values.
struct AttentionPart {
  size_t tensor = 0;   ///< Among qkv's.
  int64_t offset = 0;  ///< Within a row.
  int64_t pitch = 0;   ///< From one row to the next.
};

struct Sequence {
  int64_t start = 0;  ///< Its first row.
  int64_t length = 0;
  int64_t room = 0;  ///< Its rows, and those of no sequence that follow them.
};

/// The inputs that follow qkv. Those that an op does not take are null.
struct SequenceInputs {
  const int32_t* starts = nullptr;
  const int32_t* lengths = nullptr;
  const uint64_t* random_keys = nullptr;
};

struct AttentionLayout {
  /// `inputs` are `Attention`'s. Sizes that do not fit each other are refused.
  AttentionLayout(const AttentionOptions& options, std::span<const TensorType> inputs);

  /// Likewise, from the addresses of `Attention`'s inputs.
  SequenceInputs sequence_inputs(std::span<void* const> inputs) const;

  LOCKSTEP_HOST_DEVICE int64_t group() const { return heads / kv_heads; }
  LOCKSTEP_HOST_DEVICE int64_t width() const { return heads * head_width; }
  LOCKSTEP_HOST_DEVICE int64_t kv_width() const { return kv_heads * head_width; }

  LOCKSTEP_HOST_DEVICE Sequence sequence(const SequenceInputs& inputs, int64_t index) const {
    if (!packed) return {index * longest, longest, longest};
    const int64_t start = inputs.starts[index];
    return {start, inputs.lengths[index], (index + 1 < sequences ? inputs.starts[index + 1] : rows) - start};
  }
  /// Of a sequence's first query, in the log sums. Its other queries follow.
  LOCKSTEP_HOST_DEVICE int64_t log_sums_of(const Sequence& sequence, int64_t head) const {
    return packed ? (head * rows) + sequence.start : (sequence.start * heads) + (head * longest);
  }
  /// The first position that the query at `position` sees.
  LOCKSTEP_HOST_DEVICE int64_t first_seen(int64_t position) const {
    return window > 0 && position >= window ? position - window + 1 : 0;
  }

  size_t tensors;  ///< Of qkv: 1 or 3.
  int64_t heads;
  int64_t kv_heads;
  int64_t head_width;
  int64_t rows;
  int64_t sequences;
  int64_t longest;
  AttentionPart queries;
  AttentionPart keys;
  AttentionPart values;
  float scale;
  int64_t window;
  bool causal;
  bool packed;
  bool drops;
};

}  // namespace lockstep::ops
