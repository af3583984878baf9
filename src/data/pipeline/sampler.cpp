#include "lockstep/data/sampler.hpp"

#include <algorithm>
#include <bit>

#include "lockstep/core/error.hpp"
#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

// Resumed runs rely on this permutation, so it must never change.
//
// A Feistel network permutes the numbers of an even count of bits. Applying it again until the result is below `size`
// ("cycle walking") makes that a permutation of [0, size).
uint64_t permute(uint64_t index, uint64_t size, uint64_t key) {
  constexpr uint64_t rounds = 8;
  constexpr int fewest_half_bits = 3;  // Narrower networks favour some orders.
  const int half_bits = std::max((static_cast<int>(std::bit_width(size - 1)) + 1) / 2, fewest_half_bits);
  const uint64_t half_mask = (uint64_t{1} << half_bits) - 1;
  do {
    uint64_t left = index >> half_bits;
    uint64_t right = index & half_mask;
    for (uint64_t round = 0; round < rounds; ++round) {
      left = std::exchange(right, left ^ (random_bits(key, (right * rounds) + round) & half_mask));
    }
    index = (left << half_bits) | right;
  } while (index >= size);
  return index;
}

/// Rounds up, and cannot overflow.
int64_t runs_in(int64_t count, int64_t run_length) { return (count / run_length) + (count % run_length != 0 ? 1 : 0); }

}  // namespace

Sampler::Sampler(const SamplerOptions& options) : options_(options) {
  expect(options.samples > 0 && options.global_batch > 0, "a sampler has samples and a batch size");
  steps_per_epoch_ = runs_in(options.samples, options.global_batch);
}

int64_t Sampler::epoch_of(int64_t step) const {
  expect(step >= 1, "steps count from 1");
  return ((step - 1) / steps_per_epoch_) + 1;
}

int64_t Sampler::epoch_offset(int64_t step) const {
  expect(step >= 1, "steps count from 1");
  return ((step - 1) % steps_per_epoch_) * options_.global_batch;
}

int64_t Sampler::batch_size(int64_t step) const {
  return std::min(options_.global_batch, options_.samples - epoch_offset(step));
}

int64_t Sampler::index_at(int64_t step, int64_t position) const {
  expect(position >= 0 && position < batch_size(step), "a position lies within its batch");
  const int64_t place = epoch_offset(step) + position;
  if (!options_.shuffle) return place;
  const uint64_t key = random_bits(random_key(options_.seed, RandomPurpose::shuffle), epoch_of(step));
  return static_cast<int64_t>(permute(place, options_.samples, key));
}

uint64_t Sampler::sample_key(int64_t epoch, int64_t sample_id) const {
  return random_bits(random_bits(random_key(options_.seed, RandomPurpose::sample), epoch), sample_id);
}

uint64_t step_key(uint64_t seed, int64_t step) { return random_bits(random_key(seed, RandomPurpose::step), step); }

Shard shard_of(int64_t batch_size, const Sharding& sharding) {
  expect(sharding.rank >= 0 && sharding.rank < sharding.ranks && sharding.granule > 0, "a sharding is valid");
  if (sharding.full_ranks > sharding.ranks) {
    const Shard taken = shard_of(sharding.full_ranks, {.rank = sharding.rank, .ranks = sharding.ranks});
    const auto shard = [&](int64_t rank) {
      return shard_of(batch_size, {.rank = static_cast<int>(rank), .ranks = sharding.full_ranks});
    };
    const Shard first = shard(taken.first);
    const Shard last = shard(taken.first + taken.count - 1);
    return {.first = first.first, .count = last.first + last.count - first.first};
  }
  const int64_t granules = runs_in(batch_size, sharding.granule);
  const auto start_of = [&](int64_t rank) {
    const int64_t dealt = (rank * (granules / sharding.ranks)) + std::min(rank, granules % sharding.ranks);
    return dealt < granules ? dealt * sharding.granule : batch_size;
  };
  return {.first = start_of(sharding.rank), .count = start_of(sharding.rank + 1) - start_of(sharding.rank)};
}

}  // namespace lockstep
