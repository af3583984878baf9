#include "runtime/step/batch_counts.hpp"

#include "lockstep/ops/primitives.hpp"
#include "runtime/plan/micro_batches.hpp"
#include "runtime/step/step_builder.hpp"

namespace lockstep {

BatchCounts::BatchCounts(const Replica& replica, const CompiledPasses& passes, Backend& backend, MemoryPlan& memory)
    : replica_(&replica), counts_(replica.model.batch_counts(Pass::train)), add_rows_(backend, passes.scratch()) {
  const Workload& workload = replica.workload;
  const int ranks = workload.reproducible ? 1 : replica.topology.ranks;
  rows_of_a_rank_ = std::ssize(training_parts(
      workload, shard_of(workload.full_batch(), workload.sharding(0, ranks)).count, workload.full_batch()));
  rows_ = ranks * rows_of_a_rank_;
  table_ = memory.declare_floats(MemoryUse::input, rows_ * counts_, Allocator::communicator);
  add_rows_.add(ops::Reduce(ops::ReduceOp::sum, 0), {{{.shape = {rows_, counts_}}, table_}}, {passes.whole_counts()});
}

void BatchCounts::add_to(StepBuilder& step, int64_t global_samples) const {
  if (replica_ == nullptr) return;
  const Sharding sharding = replica_->sharding();
  const int64_t first_row = replica_->workload.reproducible
                                ? shard_of(global_samples, sharding).first / sharding.granule
                                : sharding.rank * rows_of_a_rank_;
  const auto values = static_cast<size_t>(rows_ * counts_);
  step.add_zero(table_, values * sizeof(float));
  step.add_counting_passes(table_.after(first_row * counts_), counts_ * sizeof(float));
  step.all_reduce(
      {.data = table_.get(), .count = values, .name = "the all-reduce of the loss's counts", .may_narrow = false});
  step.add(add_rows_);
}

}  // namespace lockstep
