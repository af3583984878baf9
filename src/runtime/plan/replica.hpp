#pragma once

#include "lockstep/data/batch.hpp"
#include "lockstep/runtime/workload.hpp"
#include "runtime/optimizer/descents.hpp"
#include "runtime/optimizer/weight_average.hpp"
#include "runtime/plan/flat_layout.hpp"
#include "runtime/plan/memory_plan.hpp"
#include "runtime/plan/topology.hpp"

namespace lockstep {

/// One rank's copy of the model: what it is, what the run asks of it, and where its weights lie. It never changes.
struct Replica {
  const Model& model;
  FlatLayout flat;
  Workload workload;
  Topology topology;
  Address weights;
  WeightAverage average;
  Descents descents;

  Address weight(size_t parameter) const { return weights.after(flat.weight_offsets[parameter]); }
  /// What evaluations and predictions take.
  Address averaged_weight(size_t parameter) const { return average.of(parameter).value_or(weight(parameter)); }
  Sharding sharding() const { return workload.sharding(topology.rank, topology.ranks); }
  /// Sparse embedding updates need all of a step's ids on every rank.
  bool reads_whole_batches() const { return !flat.groups.empty(); }

  /// This rank's samples of a batch that was read for training or probing.
  Batch own_samples(const Batch& batch) const {
    if (!reads_whole_batches()) return batch;
    const auto [first, count] = shard_of(batch.global_samples, sharding());
    return batch.slice(first, count);
  }
};

}  // namespace lockstep
