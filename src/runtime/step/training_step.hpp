#pragma once

#include <memory>

#include "runtime/optimizer/optimizer_state.hpp"
#include "runtime/step/batch_counts.hpp"
#include "runtime/step/step_builder.hpp"

namespace lockstep {

/// One rank's whole step, from the input on the device to the updated weights.
class TrainingStep {
 public:
  /// Declares the gradients and the optimizer's state.
  TrainingStep(const Replica& replica, MakeExchange make_exchange, MemoryPlan& memory);

  CompiledPasses::StepOptions pass_options() const;
  /// Compiles all that surrounds `passes`, which must outlive this.
  void compile(const CompiledPasses& passes, Backend& backend, MemoryPlan& memory);

  /// One of a run's few programs. `sizes`, `repeated` and `fault` are as in `StepShape`.
  struct Variant {
    int64_t global_samples = 0;
    PassSize size;  ///< One of `StepSizes::variants`.
    std::span<const PassSize> sizes;
    RepeatedPasses* repeated = nullptr;
    const GradientFault* fault = nullptr;
  };
  /// Once the memory is allocated. The program adds the time that the host spends waiting for other ranks to `waited`.
  Program build(const Variant& variant, World& world, Communicator& communicator, Clock::duration& waited) const;

  const StepSizes& sizes() const { return passes_->step_sizes(); }
  const CompiledPasses& passes() const { return *passes_; }
  const Routine& gathers() const { return gathers_; }
  const Replica& replica() const { return replica_; }
  Exchange& exchange() const { return *exchange_; }
  const OptimizerState& optimizer_state() const { return optimizer_state_; }

 private:
  void plan_gathers();
  void plan_decision();

  const Replica& replica_;
  std::unique_ptr<Exchange> exchange_;
  OptimizerState optimizer_state_;
  const CompiledPasses* passes_ = nullptr;
  FiniteChecks checks_;
  Routine gathers_;  ///< Of the rows that sparse embeddings need.
  BatchCounts counts_;
  Routine update_;  ///< With the decision on it.
  Routine averaging_;
};

}  // namespace lockstep
