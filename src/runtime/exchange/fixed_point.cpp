// Reproducible mode: the same bits on any number of ranks. Ranks take whole micro-batches. Each has its own loss sums,
// which are added in one order, and its gradient is added in 64-bit fixed point, where order does not matter.

#include "lockstep/ops/fixed_point.hpp"
#include "runtime/exchange/exchange.hpp"
#include "runtime/exchange/fixed_point_scales.hpp"
#include "runtime/step/step_builder.hpp"

namespace lockstep {
namespace {

RecordLayout fixed_point_records(const Replica& replica) {
  RecordCounts counts = record_counts(replica);
  counts.loss_slots = divide_up(replica.workload.full_batch(), replica.workload.sharding(0, 1).granule);
  counts.fixed_point_tensors = counts.tensors;
  return RecordLayout(counts);
}

class FixedPointExchange final : public Exchange {
 public:
  FixedPointExchange(const Replica& owner, MemoryPlan& memory)
      : Exchange(owner, memory, fixed_point_records(owner), Allocator::backend),
        sums_(memory.declare(MemoryUse::gradients, saturating_bytes(owner.flat.summed_end, sizeof(int64_t)),
                             Allocator::communicator)),
        scales_(owner.flat.summed.size()) {}

  bool accumulates_in_place() const override { return false; }
  DType summed_dtype() const override { return DType::i64; }

  Shard loss_slots(int rank, int64_t global_samples) const override {
    const Sharding sharding = replica().workload.sharding(rank, replica().topology.ranks);
    const Shard samples = shard_of(global_samples, sharding);
    return {.first = samples.first / sharding.granule, .count = divide_up(samples.count, sharding.granule)};
  }

  void compile(Backend& backend, Address scratch) override {
    const FlatLayout& flat = replica().flat;
    const RecordLayout& layout = record_layout();
    const int64_t tensors = std::ssize(flat.segments);
    const Operand floats{flat.summed_type(), gradients()};
    const Operand sums{flat.summed_type(DType::i64), sums_};
    const Operand scales{{.shape = {tensors}, .dtype = DType::f64}, layout.scales.in(records())};
    const Operand ranges{ops::records_type<ops::FixedPointRange>(tensors), layout.ranges.in(records())};
    const size_t micro_batches = layout.loss_sums.count / layout.losses;
    const double limit = 0x1p62 / static_cast<double>(micro_batches);

    add_to_sums_ = Routine(backend, scratch);
    add_to_sums_.add(ops::AddFixedPoint(flat.segments, limit), {floats, scales, sums, ranges});
    back_to_floats_ = Routine(backend, scratch);
    back_to_floats_.add(ops::FromFixedPoint(flat.segments), {sums, scales, ranges, floats});
    add_squares(back_to_floats_, flat.segments);
  }

  void add_gradients(StepBuilder& step) const override {
    step.add_zero(sums_, replica().flat.summed_type(DType::i64).bytes());
    step.add_separate_passes(add_to_sums_);
    for (size_t bucket = 0; bucket < replica().flat.buckets.size(); ++bucket) {
      step.start_all_reduce(bucket_reduction("all-reduce", bucket, sums_));
    }
    step.all_reduce(loss_reduction(record_layout().ranges.end()));
    step.add(back_to_floats_);
  }

  void write_records(std::byte* first) const override { scales_.write(record_layout().scales.in(first).data()); }
  void rescale(std::byte* last) override { scales_.adapt(record_layout().ranges.in(last)); }
  void save(std::vector<HostTensor>& tensors) const override { scales_.save(tensors); }
  void restore(std::span<const HostTensor> tensors) override { scales_.restore(tensors); }

 private:
  Address sums_;
  FixedPointScales scales_;
  Routine add_to_sums_;
  Routine back_to_floats_;
};

}  // namespace

std::unique_ptr<Exchange> make_fixed_point_exchange(const Replica& replica, MemoryPlan& memory) {
  return std::make_unique<FixedPointExchange>(replica, memory);
}

}  // namespace lockstep
