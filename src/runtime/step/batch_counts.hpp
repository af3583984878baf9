#pragma once

#include "runtime/plan/compiled_passes.hpp"
#include "runtime/step/routine.hpp"

namespace lockstep {

class StepBuilder;

/// Some losses divide by counts of the whole batch, which each micro-batch must know before its backward pass. So the
/// step begins with passes that only count, and an all-reduce. Each micro-batch of the job has a row of its own, and
/// the rows are added in one order, as reproducible mode needs.
class BatchCounts {
 public:
  /// Does nothing.
  BatchCounts() = default;
  BatchCounts(const Replica& replica, const CompiledPasses& passes, Backend& backend, MemoryPlan& memory);

  /// Leaves the sums in `CompiledPasses::whole_counts`.
  void add_to(StepBuilder& step, int64_t global_samples) const;

 private:
  const Replica* replica_ = nullptr;
  int64_t counts_ = 0;
  int64_t rows_of_a_rank_ = 0;
  int64_t rows_ = 0;
  Address table_;
  Routine add_rows_;
};

}  // namespace lockstep
