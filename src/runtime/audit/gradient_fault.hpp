#pragma once

#include <memory>
#include <vector>

#include "runtime/plan/flat_layout.hpp"
#include "runtime/plan/memory_plan.hpp"
#include "runtime/step/program.hpp"

namespace lockstep {

struct StepContext;

/// What a drill does to this rank's gradients, once its kernels are done with them.
class GradientFault {
 public:
  struct Kind {
    bool nan = false;      ///< The first value is a NaN.
    bool negated = false;  ///< All have the wrong sign.
  };

  GradientFault(const StepContext& context, Kind kind);

  /// It must outlive the program's work.
  void append_to(Program& program, size_t bucket) const;

 private:
  const FlatLayout& flat_;
  Address gradients_;
  std::unique_ptr<Buffer> nan_;
  std::vector<Plan> negations_;  ///< By bucket, but not for the statistics, which come last.
};

}  // namespace lockstep
