#pragma once

#include <algorithm>
#include <optional>

#include "lockstep/data/dealer.hpp"
#include "lockstep/data/sampler.hpp"
#include "lockstep/optimizer/options.hpp"

namespace lockstep {

/// All that a run will ask of the device. It is known before the first step, so everything is compiled and allocated
/// once.
struct Workload {
  int64_t global_batch = 1;
  std::optional<int64_t> micro_batch;
  bool reproducible = false;  ///< Needs a `micro_batch`.
  /// On fewer ranks than this, each pass takes the very samples that it would on so many.
  int full_ranks = 0;

  /// Each is 0 if the run does no such thing.
  int64_t train_samples = 0;
  int64_t eval_samples = 0;
  int64_t probe_samples = 0;
  int64_t predict_samples = 0;

  /// For samples of uneven length: those of each of the four, and the order in which training takes them.
  LengthAt train_lengths;
  LengthAt eval_lengths;
  LengthAt probe_lengths;
  LengthAt predict_lengths;
  uint64_t seed = 0;
  bool shuffle = false;
  bool balances = false;  ///< A `Dealer` orders each training batch.

  OptimizerOptions optimizer;
  double clip_grad_norm = 0;  ///< 0 for no clipping.
  size_t bucket_bytes = 1;
  bool bf16_gradients = false;
  std::optional<bool> shard_optimizer;  ///< None for "auto". Not in reproducible mode.
  bool flag_nonfinite_ranks = false;    ///< Check each rank's gradient before the all-reduce mixes them.
  bool capture = true;
  bool audits = false;  ///< If there are several ranks, each can also run the others' passes.

  bool has_audits(int ranks) const { return audits && ranks > 1 && train_samples > 0; }

  /// Reproducible mode deals whole micro-batches, so that they are the same on any number of ranks.
  Sharding sharding(int rank, int ranks) const {
    const Dealing dealing{.ranks = reproducible ? 1 : ranks, .micro_batch = micro_batch};
    return {.rank = rank,
            .ranks = ranks,
            .granule = reproducible ? micro_batch.value_or(1) : 1,
            .full_ranks = full_ranks,
            .dealing = balances ? std::optional(dealing) : std::nullopt};
  }

  /// Of a training step, but perhaps an epoch's last.
  int64_t full_batch() const { return std::min(global_batch, train_samples); }
  /// Of any pass.
  int64_t largest_batch() const {
    return std::min(global_batch, std::max({train_samples, eval_samples, predict_samples}));
  }
  /// The most of those samples that one of `ranks` takes.
  int64_t largest_shard(int ranks) const { return shard_of(largest_batch(), sharding(0, ranks)).count; }
};

}  // namespace lockstep
