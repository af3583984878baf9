#include "runtime/plan/micro_batches.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

std::vector<Shard> cut(int64_t samples, int64_t largest) {
  std::vector<Shard> parts;
  for (int64_t first = 0; first < samples; first += largest) {
    parts.push_back({.first = first, .count = std::min(largest, samples - first)});
  }
  return parts;
}

}  // namespace

std::set<int64_t> global_batch_sizes(int64_t samples, int64_t global_batch) {
  std::set<int64_t> sizes{std::min(samples, global_batch), samples % global_batch};
  sizes.erase(0);
  return sizes;
}

std::vector<Shard> training_parts(const Workload& workload, int64_t samples, int64_t global_samples) {
  const int64_t largest = workload.micro_batch.value_or(samples);
  if (workload.full_ranks == 0 || samples == 0) return cut(samples, largest);
  const auto shards = static_cast<int>(divide_up(samples, divide_up(global_samples, int64_t{workload.full_ranks})));
  std::vector<Shard> parts;
  for (int index = 0; index < shards; ++index) {
    const Shard shard = shard_of(samples, {.rank = index, .ranks = shards});
    for (const Shard& part : cut(shard.count, largest)) {
      parts.push_back({.first = shard.first + part.first, .count = part.count});
    }
  }
  return parts;
}

std::vector<Shard> forward_parts(const Workload& workload, int64_t samples) {
  // Not so few that a probe beside a tiny batch becomes hundreds of passes.
  constexpr int64_t least = 32;
  return cut(samples, workload.micro_batch.value_or(std::max(workload.global_batch, least)));
}

int64_t check_micro_batches(const Workload& workload, int64_t samples) {
  // A step is laid out in full, so its size grows with its micro-batches.
  constexpr int64_t most = 1 << 16;
  const int64_t least = divide_up(samples, most);
  if (workload.micro_batch.value_or(samples) < least) {
    refuse("a rank can take at most {} micro-batches in a step\n  Raise train.micro_batch to {}.", most, least);
  }
  return least;
}

}  // namespace lockstep
