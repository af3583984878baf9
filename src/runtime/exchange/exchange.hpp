#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/core/host_tensor.hpp"
#include "runtime/plan/replica.hpp"
#include "runtime/step/device_queue.hpp"
#include "runtime/step/records.hpp"
#include "runtime/step/routine.hpp"

namespace lockstep {

class StepBuilder;

/// A strategy by which the ranks' gradients become the same update on every replica: how they are summed, which rank
/// updates which weights, and how the others learn of it. The base class has what most strategies do.
///
/// A constructor only declares memory, so that a model that is far too large is refused before anything is compiled.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// The flat fp32 gradients. Between steps they are free for other uses.
  Address gradients() const { return gradients_; }
  Address records() const { return records_; }
  const RecordLayout& record_layout() const { return layout_; }

  /// The ranges of the dense weights that this rank updates, and keeps the optimizer's state for.
  virtual std::vector<ops::Segment> owned() const;
  /// If so, the update must replace each gradient in those ranges by its weight's change, for the host's other ranks.
  virtual bool shards_optimizer() const { return false; }
  /// Whether a step's later micro-batches add to the gradients, and do not write over them.
  virtual bool accumulates_in_place() const { return true; }
  /// The loss sums that `rank` fills in a step: one for all its micro-batches, or one for each.
  virtual Shard loss_slots(int rank, int64_t global_samples) const;
  /// Of the gradients as they are summed over the ranks.
  virtual DType summed_dtype() const { return DType::f32; }
  /// How much of the other ranks' memory this one reads in a step, if they share it.
  virtual size_t bytes_read_from_peers() const;

  /// Declares the copy in which a GPU sends the gradients as bf16.
  void declare_narrowed_gradients(MemoryPlan& memory);
  /// `scratch` must not be the model's, since this work runs between its micro-batches.
  virtual void compile(Backend& backend, Address scratch) = 0;

  /// Adds the model's passes, and all that leads up to the decision. This rank then has the summed gradient of all
  /// that it updates, and the records hold the whole job's loss sums and squares.
  virtual void add_gradients(StepBuilder& step) const = 0;
  /// Adds what follows this rank's update. The records then hold the whole job's effect.
  virtual void add_after_update(StepBuilder& step) const;

  /// Fills in its own part of a step's first records.
  virtual void write_records(std::byte* /*records*/) const {}
  /// Learns from the records of a step whose outcome was `rescale`.
  virtual void rescale(std::byte* /*records*/) {}
  /// Its own state, for a checkpoint. It starts afresh if that is not among `tensors`.
  virtual void save(std::vector<HostTensor>& /*tensors*/) const {}
  virtual void restore(std::span<const HostTensor> /*tensors*/) {}
  /// Collective, between steps. Each rank has put values in its owned ranges of `gradients`; the leader gets them all.
  virtual void gather_owned(Communicator& /*communicator*/, const DeviceQueue& /*queue*/) const {}

 protected:
  Exchange(const Replica& replica, MemoryPlan& memory, const RecordLayout& layout, Allocator gradient_allocator);

  const Replica& replica() const { return replica_; }
  /// Adds the sum of squared gradients in each of `segments`, which are by tensor.
  void add_squares(Routine& routine, std::vector<ops::Segment> segments) const;

  // Once the memory is allocated.
  Collective bucket_reduction(std::string_view kind, size_t bucket, Address summed) const;
  /// Of the records up to the offset `end`.
  Collective loss_reduction(size_t end) const;
  Collective effect_reduction() const;

 private:
  const Replica& replica_;
  RecordLayout layout_;
  Address gradients_;
  Address records_;
  std::optional<Address> narrowed_;
};

/// With one slot for each rank's loss sums, and nothing in fixed point.
RecordCounts record_counts(const Replica& replica);

std::unique_ptr<Exchange> make_replicated_exchange(const Replica& replica, MemoryPlan& memory);
std::unique_ptr<Exchange> make_sharded_exchange(const Replica& replica, MemoryPlan& memory);
std::unique_ptr<Exchange> make_fixed_point_exchange(const Replica& replica, MemoryPlan& memory);

using MakeExchange = std::unique_ptr<Exchange> (*)(const Replica&, MemoryPlan&);

struct ExchangeChoice {
  MakeExchange preferred = nullptr;
  MakeExchange if_short_of_memory = nullptr;  ///< Null if there is no other.
};

/// The same on every rank.
ExchangeChoice choose_exchange(const Workload& workload, const Topology& topology, const Backend& backend);

}  // namespace lockstep
