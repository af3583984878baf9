#pragma once

#include <vector>

#include "lockstep/device/backend.hpp"
#include "runtime/plan/flat_layout.hpp"
#include "runtime/plan/memory_plan.hpp"
#include "runtime/step/program.hpp"

namespace lockstep {

/// Checks a rank's own gradients for NaN and infinity before they are mixed with the others'. That only says which
/// rank was at fault: the summed gradient is always checked whole.
class FiniteChecks {
 public:
  /// Checks nothing.
  FiniteChecks() = default;
  /// They run in the midst of the model's passes, so `scratch` must not be the model's.
  FiniteChecks(const FlatLayout& flat, Address gradients, Backend& backend, Address scratch);

  /// A fault is flagged in `loss_sums`.
  void append_to(Program& program, size_t bucket, ops::LossSums* loss_sums) const;

 private:
  struct Check {
    Address values;
    Plan plan;
  };

  std::vector<std::vector<Check>> by_bucket_;
  Address scratch_;
};

}  // namespace lockstep
