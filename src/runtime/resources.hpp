#pragma once

#include "lockstep/comm/world.hpp"
#include "runtime/plan/plans.hpp"
#include "runtime/step/device_queue.hpp"
#include "runtime/step/feeder.hpp"

namespace lockstep {

inline float* floats_in(const Buffer& buffer) { return reinterpret_cast<float*>(buffer.data()); }

/// What training and inspection share.
struct Resources {
  Resources(World& job, Device& target, const Model& network, const Workload& work, Plans compiled);

  float* weight(size_t parameter) const { return floats_in(*weights) + plans.flat.weight_offsets[parameter]; }
  /// This rank's samples, from its share or from the whole global batch.
  Batch own_share(const Batch& batch) const;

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
  std::unique_ptr<Buffer> weights;
  std::unique_ptr<Buffer> scratch;
  std::unique_ptr<Buffer> inspected;  ///< An evaluation's tally, or a probe's tables.
  std::unique_ptr<Buffer> outputs;
};

}  // namespace lockstep
