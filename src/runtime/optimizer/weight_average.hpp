#pragma once

#include <optional>
#include <vector>

#include "runtime/plan/flat_layout.hpp"
#include "runtime/step/routine.hpp"

namespace lockstep {

/// The moving average of the trained weights. As in PyTorch's `AveragedModel`, running statistics are not averaged.
/// Every rank keeps it whole, since every rank evaluates it.
class WeightAverage {
 public:
  /// Of no weight.
  WeightAverage() = default;
  WeightAverage(const Model& model, const FlatLayout& flat, double decay, Address weights, MemoryPlan& memory);

  bool is_kept() const { return !parts_.empty(); }
  /// None if the parameter has no average, and stands for itself.
  std::optional<Address> of(size_t parameter) const { return is_kept() ? places_[parameter] : std::nullopt; }
  /// Adds its update, which must follow every rank's changes to the weights. `step` is the `ops::StepState`.
  void plan_update(Address step, Routine& out) const;
  /// Makes it what the weights are.
  void reset(Stream& stream) const;

 private:
  struct Part {
    int64_t elements = 0;
    Address weights;
    Address average;
  };

  double decay_ = 0;
  std::vector<Part> parts_;
  std::vector<std::optional<Address>> places_;
};

}  // namespace lockstep
