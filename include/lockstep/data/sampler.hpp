#pragma once

#include <cstdint>
#include <optional>

namespace lockstep {

struct SamplerOptions {
  int64_t samples = 0;
  int64_t global_batch = 0;
  uint64_t seed = 0;
  bool shuffle = true;
};

/// Which samples each step takes. It has no state and knows nothing of ranks, so a run resumes from its step number
/// alone. Steps and epochs count from 1, and steps run on across epochs. An epoch's last batch may be short.
class Sampler {
 public:
  explicit Sampler(const SamplerOptions& options);

  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  int64_t epoch_of(int64_t step) const;
  /// The size of the step's global batch.
  int64_t batch_size(int64_t step) const;
  /// The dataset index at `position` of the step's global batch. `Dataset::sample_id` turns it into an id.
  int64_t index_at(int64_t step, int64_t position) const;
  /// The key of all random numbers that are drawn for one sample in one epoch.
  uint64_t sample_key(int64_t epoch, int64_t sample_id) const;
  uint64_t seed() const { return options_.seed; }

 private:
  /// How many of its epoch's samples come before the step.
  int64_t epoch_offset(int64_t step) const;

  SamplerOptions options_;
  int64_t steps_per_epoch_ = 0;
};

/// The key of the random numbers that all samples of a step share, such as noise on the weights.
uint64_t step_key(uint64_t seed, int64_t step);

/// What a `Dealer` balances a batch for.
struct Dealing {
  int ranks = 1;
  std::optional<int64_t> micro_batch;
};

struct Sharding {
  int rank = 0;
  int ranks = 1;
  /// Samples are dealt in runs of this many, of which the batch's last may be short.
  int64_t granule = 1;
  /// If this is more than `ranks`, each rank takes whole shards of a job with so many.
  int full_ranks = 0;
  std::optional<Dealing> dealing;  ///< For samples that are packed. They change places before the batch is cut.
};

/// Positions [first, first + count) of a global batch.
struct Shard {
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const Shard&) const = default;
};

/// Ranks take contiguous runs, and the remainder goes to the lowest. A shard may be empty.
/// With a granule above 1, a rank's shard of a short batch can be larger than its shard of a full one.
Shard shard_of(int64_t batch_size, const Sharding& sharding);

}  // namespace lockstep
