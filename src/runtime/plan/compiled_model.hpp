#pragma once

#include <memory>

#include "runtime/plan/compiled_passes.hpp"
#include "runtime/step/training_step.hpp"

namespace lockstep {

/// All that one rank will run, and the memory that it declares for that. It needs neither a job nor that memory, so a
/// forecast and a run build the same one.
class CompiledModel {
 public:
  /// Declares the weights, the gradients and the optimizer's state, and compiles nothing yet.
  CompiledModel(const Model& model, FlatLayout flat, const Workload& workload, const Topology& topology,
                MakeExchange make_exchange);
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;
  ~CompiledModel() = default;

  /// Compiles, and declares the rest.
  void compile(Backend& backend);
  /// Collective.
  void allocate(World& world, Device& device);

  const MemoryPlan& memory() const { return memory_; }
  const Replica& replica() const { return replica_; }
  /// Null if the workload has no training.
  TrainingStep* training() const { return training_.get(); }
  /// After `compile`.
  const CompiledPasses& passes() const { return *passes_; }

 private:
  MemoryPlan memory_;
  Replica replica_;
  std::unique_ptr<TrainingStep> training_;
  std::unique_ptr<CompiledPasses> passes_;
};

FlatLayout lay_out(const Model& model, const Workload& workload);

}  // namespace lockstep
