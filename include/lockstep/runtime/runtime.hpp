#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"

namespace lockstep {

class ForwardRunner;
struct StepContext;

/// A model on one rank's device: its compiled passes, its weights, and all the memory that they need.
/// An `Executor` trains it, and the functions of inspection.hpp look into it. Only `Executor::submit` may be called
/// while steps are in flight.
class Runtime {
 public:
  /// Collective. If it does not fit in memory, refuses before it allocates, with a micro-batch that would fit.
  Runtime(World& world, Device& device, const Model& model, const Workload& workload);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  const Model& model() const;
  /// By its index among the model's parameters, and as files hold it. It is a view of the device's memory, for this
  /// thread to read while no step is in flight.
  LazyTensor weight(size_t parameter) const;
  /// All of them.
  StateDict weights() const;
  /// A parameter's moving average, if one is kept.
  std::optional<LazyTensor> average(size_t parameter) const;
  /// Collective: takes each parameter from its namesake among the leader's `tensors`, which must be there.
  void set_weights(const StateDict& tensors);
  /// Likewise for the moving averages.
  void set_averages(const StateDict& tensors);
  /// On this rank alone.
  void set_weight(size_t parameter, const LazyTensor& tensor);

  /// How this rank's batches for training and probing must be cut. To train large embedding tables, it reads them
  /// whole.
  Sharding sharding() const;
  /// Whether each host's ranks divide the update and its state among them.
  bool shards_optimizer() const;

  /// Collective: the ops that miss their fast kernels, on any rank.
  std::vector<SlowPath> slow_paths() const;

  // For the rest of this room.
  Backend& backend() const;
  ForwardRunner& forward() const;
  StepContext step_context() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep
