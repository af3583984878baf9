#include "lockstep/runtime/forecast.hpp"

#include "runtime/plan/memory_budget.hpp"
#include "runtime/plan/memory_needs.hpp"
#include "runtime/plan/slow_paths.hpp"

namespace lockstep {
namespace {

// A rank reads its own part of each other rank's gradients and, if the update is sliced, their parts too. That memory
// is theirs, but the system counts it as resident in both.
size_t mapped_bytes(const Workload& workload, const FlatLayout& flat, int ranks, bool sliced) {
  const size_t summed = flat.summed_type(workload.reproducible ? DType::i64 : DType::f32).bytes();
  return (summed + (sliced ? flat.dense_end * sizeof(float) : 0)) / ranks * (ranks - 1);
}

std::vector<BucketSummary> summarise_buckets(const Model& model, const Workload& workload, const FlatLayout& flat) {
  const auto name_of = [&](size_t tensor) { return model.parameters()[flat.summed[tensor]].name; };
  std::vector<BucketSummary> buckets;
  buckets.reserve(flat.buckets.size());
  for (const Bucket& bucket : flat.buckets) {
    buckets.push_back({.bytes = bucket.slice.size * size_of(workload.reproducible ? DType::i64 : DType::f32),
                       .first_tensor = name_of(bucket.parameters.front()),
                       .last_tensor = name_of(bucket.parameters.back()),
                       .tensors = bucket.parameters.size()});
  }
  return buckets;
}

}  // namespace

size_t Forecast::total() const {
  size_t bytes = 0;
  for (const MemoryPart& part : memory) bytes += part.bytes;
  return bytes;
}

Forecast forecast(const Model& model, const Workload& workload, int ranks, Backend& backend) {
  const Placing placing{.ranks = ranks, .ranks_on_host = ranks};
  const Sharding first = workload.sharding(0, ranks);
  const int64_t share = share_of(std::min(workload.global_batch, workload.train_samples), first).count;
  check_micro_batches(workload, share);
  const MemoryBudget budget(placing, backend);
  const FlatLayout flat = lay_out(model, workload);
  MemoryNeeds needs = needs_of(model, workload, flat, placing, backend);
  std::vector<SlowPath> slow_paths;
  if (needs.weights + needs.gradients + needs.optimizer <= budget.on_device() * ranks) {
    const Plans plans = compile_plans(model, workload, first, backend);
    needs = needs_of(model, workload, plans, placing, backend);
    slow_paths = slow_paths_of(plans);
  }

  Forecast result{.memory = needs.parts(backend.is_host()),
                  .budget = budget.on_device(),
                  .fits = budget.holds(needs),
                  .micro_batch = std::min(workload.micro_batch.value_or(share), share),
                  .sliced = expects_slices(workload, flat, placing, backend),
                  .buckets = summarise_buckets(model, workload, flat),
                  .slow_paths = std::move(slow_paths)};
  if (backend.is_host() && ranks > 1) {
    result.memory.push_back({"other ranks' gradients", mapped_bytes(workload, flat, ranks, result.sliced)});
  }
  return result;
}

}  // namespace lockstep
