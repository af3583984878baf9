#pragma once

#include <set>
#include <vector>

#include "lockstep/runtime/workload.hpp"

namespace lockstep {

/// An epoch has full batches, and perhaps a short last one.
std::set<int64_t> global_batch_sizes(int64_t samples, int64_t global_batch);

/// Cuts a rank's `samples`, of a batch of `global_samples`, into the micro-batches that it trains on.
std::vector<Shard> training_parts(const Workload& workload, int64_t samples, int64_t global_samples);
/// The same for a pass without gradients.
std::vector<Shard> forward_parts(const Workload& workload, int64_t samples);

/// Returns the smallest micro-batch for a rank with `samples` in a step, and refuses a smaller one.
int64_t check_micro_batches(const Workload& workload, int64_t samples);

}  // namespace lockstep
