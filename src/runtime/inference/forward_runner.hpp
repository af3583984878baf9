#pragma once

#include <span>
#include <vector>

#include "lockstep/comm/world.hpp"
#include "runtime/plan/compiled_passes.hpp"
#include "runtime/step/device_queue.hpp"

namespace lockstep {

/// Runs the passes that leave the weights alone, one micro-batch at a time, while no step is in flight. A span that it
/// returns holds until its next call. Evaluations and predictions take the average of the weights, if one is kept.
class ForwardRunner {
 public:
  ForwardRunner(World& world, const Replica& replica, const CompiledPasses& passes, const DeviceQueue& queue,
                Feeder& feeder)
      : world_(world), replica_(replica), passes_(passes), queue_(queue), feeder_(feeder) {}

  World& world() const { return world_; }
  const Replica& replica() const { return replica_; }
  const DeviceQueue& device_queue() const { return queue_; }

  /// The `Model::batch_counts` of an evaluation's pass.
  std::vector<float> count(const Batch& samples);
  /// Their sums over all that is evaluated.
  void set_whole_counts(std::span<const float> counts) const;

  void clear_loss_sums() const;
  /// Adds to the loss sums, without waiting. It leaves outputs if the objective's metrics read them.
  void evaluate(const Batch& samples);
  /// One for each loss.
  std::vector<ops::LossSums> loss_sums() const;
  /// It leaves outputs.
  void predict(const Batch& samples);
  /// Those of the last pass, which had so many samples.
  std::span<const float> outputs(int64_t samples);

  const ProbeLayout& probe_layout() const { return passes_.probe_layout(); }
  struct ProbeResults {
    std::span<const std::byte> tables;  ///< Those of `probe_layout`.
    std::span<const int64_t> values;    ///< As in `CompiledProbe`.
  };
  ProbeResults probe(const Batch& samples, const PassSize& size);

  /// For a pass that the caller compiles: sends the samples to the device, and says where all lies.
  PassAddresses load(const Batch& samples, const PassSize& size);
  Address scratch() const { return passes_.scratch(); }

 private:
  PassAddresses load_with_average(const Batch& samples, const PassSize& size);
  void queue(const CompiledPass& pass, const PassAddresses& addresses);

  World& world_;
  const Replica& replica_;
  const CompiledPasses& passes_;
  const DeviceQueue& queue_;
  Feeder& feeder_;
  std::vector<float> outputs_;
  std::vector<std::byte> tables_;
};

}  // namespace lockstep
