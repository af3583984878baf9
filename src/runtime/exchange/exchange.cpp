#include "runtime/exchange/exchange.hpp"

#include <cstdint>
#include <utility>

#include "lockstep/ops/statistics.hpp"
#include "runtime/step/step_builder.hpp"

namespace lockstep {

Exchange::Exchange(const Replica& replica, MemoryPlan& memory, const RecordLayout& layout, Allocator gradient_allocator)
    : replica_(replica),
      layout_(layout),
      gradients_(memory.declare_floats(MemoryUse::gradients, replica.flat.summed_end, gradient_allocator)),
      records_(memory.declare(MemoryUse::input, layout.bytes(), Allocator::communicator)) {}

std::vector<ops::Segment> Exchange::owned() const {
  if (replica_.flat.dense_end == 0) return {};
  return {{.offset = 0, .size = replica_.flat.dense_end}};
}

Shard Exchange::loss_slots(int rank, int64_t /*global_samples*/) const { return {.first = rank, .count = 1}; }

size_t Exchange::bytes_read_from_peers() const {
  const int ranks = replica_.topology.host_ranks;
  return replica_.flat.summed_type(summed_dtype()).bytes() / ranks * (ranks - 1);
}

void Exchange::declare_narrowed_gradients(MemoryPlan& memory) {
  narrowed_ = memory.declare(MemoryUse::gradients, saturating_bytes(replica_.flat.trained_end, sizeof(uint16_t)));
}

void Exchange::add_after_update(StepBuilder& step) const { step.all_reduce(effect_reduction()); }

void Exchange::add_squares(Routine& routine, std::vector<ops::Segment> segments) const {
  routine.add(ops::SumSquares(std::move(segments)), {{replica_.flat.summed_type(), gradients_}},
              {layout_.squares.in(records_)});
}

Collective Exchange::bucket_reduction(std::string_view kind, size_t bucket, Address summed) const {
  const ops::Segment& slice = replica_.flat.buckets[bucket].slice;
  const bool may_narrow = slice.offset < replica_.flat.trained_end;
  return {.data = summed.get() + (slice.offset * size_of(summed_dtype())),
          .count = static_cast<size_t>(slice.size),
          .dtype = summed_dtype(),
          .name = fmt::format("the {} of bucket {}", kind, bucket),
          .may_narrow = may_narrow,
          .narrowed = may_narrow && narrowed_ ? narrowed_->after<uint16_t>(slice.offset).get() : nullptr};
}

Collective Exchange::loss_reduction(size_t end) const {
  return {
      .data = records_.get(), .count = end / sizeof(double), .dtype = DType::f64, .name = "the all-reduce of the loss"};
}

// Replicas should have the same effect, but the guards must agree even when one has gone wrong.
Collective Exchange::effect_reduction() const {
  return {.data = layout_.effect.in(records_).get(),
          .count = sizeof(ops::UpdateEffect) / sizeof(double),
          .dtype = DType::f64,
          .name = "the all-reduce after the update"};
}

RecordCounts record_counts(const Replica& replica) {
  const auto ranks = static_cast<size_t>(replica.topology.ranks);
  const size_t descents = replica.descents.all().size();
  return {.loss_slots = ranks,
          .ranks = ranks,
          .tensors = replica.flat.summed.size(),
          .own_effects = replica.topology.hosts > 1 ? 1U : 0U,
          .losses = replica.model.loss_names().size(),
          .descents = descents,
          .descending_tensors = descents > 0 ? replica.flat.trained : 0};
}

ExchangeChoice choose_exchange(const Workload& workload, const Topology& topology, const Backend& backend) {
  if (workload.reproducible) return {make_fixed_point_exchange};
  const bool some_host_has_several_ranks = topology.ranks > topology.hosts;
  if (!some_host_has_several_ranks || !workload.shard_optimizer.value_or(true)) return {make_replicated_exchange};
  // On CPUs, sharding saves time too. On GPUs its all-gather does not overlap the backward pass, as an all-reduce does.
  if (workload.shard_optimizer || backend.is_host()) return {make_sharded_exchange};
  return {.preferred = make_replicated_exchange, .if_short_of_memory = make_sharded_exchange};
}

}  // namespace lockstep
