#pragma once

#include <span>

#include "train/recovery/supervisor.hpp"

namespace lockstep {

/// Sees that optimizer state which is not finite is neither saved nor resumed unseen.
class OptimizerStateCheck {
 public:
  OptimizerStateCheck(World& world, Supervisor& supervisor, GuardPolicy policy)
      : world_(world), supervisor_(supervisor), policy_(policy) {}

  void observe(const StepReport& report);
  /// Whether a gradient may have overflowed the moments, so that their check cannot wait for a save.
  bool is_urgent() const { return is_urgent_; }
  /// Collective. `optimizer` is the leader's.
  Intervention examine(std::span<const HostTensor> optimizer);
  /// Collective: the optimizer's state in `saved`, or none, with a warning, if it is not finite.
  std::span<const HostTensor> usable_state(const Checkpoint& saved, Listener& notices) const;

 private:
  World& world_;
  Supervisor& supervisor_;
  GuardPolicy policy_;
  bool is_urgent_ = false;
  bool has_warned_ = false;
};

}  // namespace lockstep
