#pragma once

#include "runtime/device_queue.hpp"
#include "runtime/feeder.hpp"
#include "runtime/parameter_store.hpp"
#include "runtime/plans.hpp"

namespace lockstep {

/// What training and inspection share.
struct Resources {
  Resources(World& job, Device& target, const Model& network, const Workload& work, Plans compiled);

  /// The addresses of `common_bindings`, for the micro-batch in `slot` of the input.
  std::vector<void*> bind_model(size_t slot) const;
  /// Queues `plan` on one part of a batch. `results` are its bindings after the common ones.
  void queue_forward(const Plan& plan, const Batch& batch, Share part, std::span<void* const> results);

  World& world;
  Device& device;
  const Model& model;
  Workload workload;
  Sharding sharding;
  Plans plans;
  DeviceQueue queue;
  Feeder feeder;
  ParameterStore weights;
  std::unique_ptr<Buffer> scratch;
  std::unique_ptr<Buffer> inspected;  ///< An evaluation's tally, or a probe's tables.
};

}  // namespace lockstep
