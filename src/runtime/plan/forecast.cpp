#include "lockstep/runtime/forecast.hpp"

#include <algorithm>

#include "runtime/exchange/shards.hpp"
#include "runtime/plan/memory_needs.hpp"
#include "runtime/plan/micro_batches.hpp"
#include "runtime/plan/slow_paths.hpp"

namespace lockstep {
namespace {

std::vector<BucketSummary> summarise_buckets(const Replica& replica, DType dtype) {
  const auto name_of = [&](size_t tensor) { return replica.model.parameters()[replica.flat.summed[tensor]].name; };
  std::vector<BucketSummary> buckets;
  buckets.reserve(replica.flat.buckets.size());
  for (const Bucket& bucket : replica.flat.buckets) {
    buckets.push_back({.bytes = bucket.slice.size * size_of(dtype),
                       .first_tensor = name_of(bucket.parameters.front()),
                       .last_tensor = name_of(bucket.parameters.back()),
                       .tensors = bucket.parameters.size()});
  }
  return buckets;
}

// The worst of all ranks: the first has the most samples, and another may have the most optimizer state.
Topology neediest_rank(const Model& model, const FlatLayout& flat, const Workload& workload, int ranks,
                       int host_ranks) {
  const ShardTable table = cut_shards(model, flat, workload, host_ranks);
  std::vector<int64_t> state(host_ranks);
  for (size_t bucket = 0; bucket < table.size(); ++bucket) {
    for (const size_t tensor : flat.buckets[bucket].parameters) {
      const Optimizer& optimizer = workload.optimizer.group_of(model.parameters()[flat.summed[tensor]]).optimizer;
      for (int rank = 0; rank < host_ranks; ++rank) {
        state[rank] += std::ssize(optimizer.state) * overlap(flat.segments[tensor], table[bucket][rank]).size;
      }
    }
  }
  return {.ranks = ranks,
          .hosts = divide_up(ranks, host_ranks),
          .host_rank = static_cast<int>(std::ranges::max_element(state) - state.begin()),
          .host_ranks = host_ranks};
}

// A step has a program for each size of its last pass, with a command for each launch of that.
size_t program_bytes(const CompiledModel& compiled) {
  constexpr size_t command_bytes = 512;  // With its names and addresses.
  const Workload& workload = compiled.replica().workload;
  size_t commands = 0;
  for (const int64_t global : global_batch_sizes(workload.train_samples, workload.global_batch)) {
    const std::vector<std::vector<PassSize>> choices = compiled.passes().step_sizes().choices(global);
    if (choices.empty()) continue;
    for (const PassSize& size : choices.back()) {
      commands += compiled.passes().training(size, choices.size() - 1).plan.launches.size();
    }
  }
  return commands * command_bytes;
}

Forecast forecast_of(CompiledModel compiled, Backend& backend) {
  const Replica& replica = compiled.replica();
  const int host_ranks = replica.topology.host_ranks;
  const MemoryBudget budget(host_ranks, backend);
  MemoryNeeds needs = needs_of(compiled);
  Forecast result{.host_ranks = host_ranks, .budget = budget.on_device()};
  if (needs.weights + needs.gradients + needs.optimizer <= budget.on_device() * host_ranks) {
    compiled.compile(backend);
    needs = needs_of(compiled);
    result.slow_paths = slow_paths_of(compiled.passes());
    result.padding = compiled.passes().step_sizes().padding();
  } else {
    needs.input = 0;
  }
  result.memory = needs.parts(backend.is_host());
  if (result.padding && backend.is_host()) result.memory.push_back({"step programs", program_bytes(compiled)});
  result.fits = budget.holds(needs);

  const Exchange& exchange = compiled.training()->exchange();
  result.shards_optimizer = exchange.shards_optimizer();
  result.buckets = summarise_buckets(replica, exchange.summed_dtype());
  // That memory is theirs, but the system counts it as resident in both.
  if (backend.is_host() && host_ranks > 1)
    result.memory.push_back({"other ranks' gradients", exchange.bytes_read_from_peers()});
  return result;
}

}  // namespace

size_t Forecast::total() const {
  size_t bytes = 0;
  for (const MemoryPart& part : memory) bytes += part.bytes;
  return bytes;
}

Forecast forecast(const Model& model, const Workload& workload, int ranks, int host_ranks, Backend& backend) {
  expect(workload.train_samples > 0, "a forecast is for training");
  const int64_t samples = shard_of(workload.full_batch(), workload.sharding(0, ranks)).count;
  check_micro_batches(workload, samples);
  const FlatLayout flat = lay_out(model, workload);
  const Topology topology = neediest_rank(model, flat, workload, ranks, host_ranks);
  const auto [preferred, fallback] = choose_exchange(workload, topology, backend);
  Forecast result = forecast_of(CompiledModel(model, flat, workload, topology, preferred), backend);
  if (!result.fits && fallback != nullptr) {
    result = forecast_of(CompiledModel(model, flat, workload, topology, fallback), backend);
  }
  result.micro_batch = std::min(workload.micro_batch.value_or(samples), samples);
  return result;
}

}  // namespace lockstep
