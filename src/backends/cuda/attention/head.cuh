#pragma once

// Each block gives one tile of one head's result, and works out the scores that it needs a tile at a time. So no score
// is stored, no two blocks write to one place, and a head may have any width.

#include "backends/cuda/attention/problem.hpp"
#include "backends/cuda/attention/tiles.cuh"

namespace lockstep::cuda {

/// For every `head_step`th query head. The blocks past the end of a short sequence return at once.
inline int64_t blocks_for_tiles(const AttentionProblem& problem, int64_t head_step = 1) {
  return problem.sequences * (problem.heads / head_step) * divide_up<int64_t>(problem.longest, tile_size) *
         divide_up<int64_t>(problem.head_width, tile_size);
}

/// This block's query head, and its tile of that.
class Head {
 public:
  __device__ Head(const AttentionProblem& problem, const ops::SequenceInputs& inputs, int64_t head_step = 1)
      : problem_(problem) {
    const auto across = divide_up<int64_t>(problem.head_width, tile_size);
    const auto down = divide_up<int64_t>(problem.longest, tile_size);
    const int64_t heads = problem.heads / head_step;
    left = blockIdx.x % across * tile_size;
    top = blockIdx.x / across % down * tile_size;
    sample = blockIdx.x / across / down / heads;
    sequence = problem.sequence(inputs, sample);
    if (problem.drops) sample_key_ = inputs.random_keys[sample];
    go_to(blockIdx.x / across / down % heads * head_step);
  }

  __device__ void go_to(int64_t head) {
    number = head;
    mask_key_ = ops::attention_mask_key(sample_key_, problem_.dropout_layer, head);
  }

  __device__ int64_t kv_head() const { return number / problem_.group(); }
  __device__ Matrix queries() const { return within(problem_.queries, number); }
  __device__ Matrix keys() const { return within(problem_.keys, kv_head()); }
  __device__ Matrix values() const { return within(problem_.values, kv_head()); }
  __device__ Matrix outputs() const { return within(problem_.outputs(), number); }
  __device__ int64_t log_sum_of(int64_t query) const { return problem_.log_sums_of(sequence, number) + query; }

  /// Between two positions, whatever the sequence's length.
  __device__ bool sees(int64_t query, int64_t key) const {
    return !problem_.causal || (key <= query && key >= problem_.first_seen(query));
  }
  /// What dropout multiplies a weight by.
  __device__ float mask(int64_t query, int64_t key) const {
    if (!problem_.drops) return 1;
    const auto index = static_cast<uint32_t>((query * sequence.length) + key);
    return ops::dropout_keeps(mask_key_, index, problem_.dropout_threshold) ? problem_.dropout_scale : 0;
  }

  int64_t sample;
  ops::Sequence sequence;
  int64_t number = 0;
  int64_t top;   ///< The tile's first token.
  int64_t left;  ///< Its first feature.

 private:
  __device__ Matrix within(const ops::AttentionPart& part, int64_t head) const {
    return {.origin = (sequence.start * part.pitch) + part.offset + (head * problem_.head_width),
            .pitch = part.pitch,
            .rows = sequence.length,
            .columns = problem_.head_width};
  }

  const AttentionProblem& problem_;
  uint64_t sample_key_ = 0;
  uint64_t mask_key_ = 0;
};

}  // namespace lockstep::cuda
