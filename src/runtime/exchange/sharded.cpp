// The optimizer's state is sharded among a host's ranks, as in ZeRO-1, and each host holds a whole copy. The dense
// buckets are reduce-scattered, each rank updates its own shards, and the host's ranks all-gather the changes.
//
// They gather changes, which each adds to its own weights. Had they gathered weights, a flipped bit would be written
// over or handed on, and the replica check could never fail.

#include <algorithm>
#include <utility>

#include "lockstep/ops/add_changes.hpp"
#include "runtime/exchange/exchange.hpp"
#include "runtime/exchange/shards.hpp"
#include "runtime/step/step_builder.hpp"

namespace lockstep {
namespace {

class ShardedExchange final : public Exchange {
 public:
  ShardedExchange(const Replica& owner, MemoryPlan& memory)
      : Exchange(owner, memory, RecordLayout(record_counts(owner)), Allocator::communicator),
        me_(owner.topology.host_rank),
        table_(cut_shards(owner.model, owner.flat, owner.workload, owner.topology.host_ranks)) {
    for (size_t bucket = 0; bucket < table_.size(); ++bucket) {
      const std::vector<OwnedRange> shards = shards_of(bucket, 0);
      all_shards_.insert(all_shards_.end(), shards.begin(), shards.end());
    }
  }

  std::vector<ops::Segment> owned() const override {
    std::vector<ops::Segment> mine;
    for (const std::vector<ops::Segment>& shards : table_) {
      if (shards[me_].size > 0) mine.push_back(shards[me_]);
    }
    return mine;
  }

  bool shards_optimizer() const override { return true; }

  size_t bytes_read_from_peers() const override {
    size_t changes = 0;
    for (const OwnedRange& shard : all_shards_) changes += shard.owner == me_ ? 0 : shard.count * sizeof(float);
    return Exchange::bytes_read_from_peers() + changes;
  }

  void compile(Backend& backend, Address scratch) override {
    squares_ = Routine(backend, scratch);
    const std::vector<ops::Segment> mine = own_part_of_each_tensor();
    const bool has_any = std::ranges::any_of(mine, [](const ops::Segment& part) { return part.size > 0; });
    // All hosts have the same sums, and each value must count once.
    if (has_any && replica().topology.host == 0) add_squares(squares_, mine);

    scratch_ = scratch;
    for (const OwnedRange& shard : all_shards_) {
      std::vector<Addition>& additions = additions_.emplace_back();
      if (shard.owner == me_) continue;
      const ops::Segment range{.offset = static_cast<int64_t>(shard.first), .size = static_cast<int64_t>(shard.count)};
      for (const Descents::Run& run : replica().descents.runs_in(range)) {
        const TensorType values{.shape = {run.weights.size}};
        Plan plan = compile_op(std::make_shared<ops::AddChanges>(),
                               {ops::record_type<ops::StepState>(), values, values}, backend);
        expect(plan.launches.size() == 1, "changes are added by one kernel");
        scratch.reserve(plan.scratch_bytes);
        additions.push_back({.run = run, .place_in_shard = run.weights.offset - range.offset, .plan = std::move(plan)});
      }
    }
  }

  void add_gradients(StepBuilder& step) const override {
    step.add_accumulating_passes([&](size_t bucket) {
      // Sparse embeddings and running statistics are updated on every rank.
      if (bucket >= table_.size()) return step.start_all_reduce(bucket_reduction("all-reduce", bucket, gradients()));
      Collective reduction = bucket_reduction("reduce-scatter", bucket, gradients());
      reduction.shards = shards_of(bucket, replica().flat.buckets[bucket].slice.offset);
      step.start_reduce_scatter(std::move(reduction));
    });
    // A rank knows only its own part of the norm, which must travel with the loss.
    step.join();
    step.add(squares_);
    step.all_reduce(loss_reduction(record_layout().squares.end()));
  }

  void add_after_update(StepBuilder& step) const override {
    step.start_all_reduce(effect_reduction());
    step.all_gather(gathering("the all-gather of the changes"), apply_peer_updates());
  }

  void gather_owned(Communicator& communicator, const DeviceQueue& queue) const override {
    communicator.all_gather(queue.stream(), gathering("the all-gather of the optimizer's state"),
                            [&](size_t index, void* values) {
                              const OwnedRange& shard = all_shards_[index];
                              void* place = gradients().after(shard.first).get();
                              if (replica().topology.rank != 0 || place == values) return;
                              queue.stream().copy(place, values, shard.count * sizeof(float));
                            });
    queue.finish();
  }

 private:
  /// Of another rank's changes. A descent that sits a step out leaves gradients in their place, so each has its own.
  struct Addition {
    Descents::Run run;
    int64_t place_in_shard = 0;
    Plan plan;
  };

  /// Counted from `origin` in the flat gradients.
  std::vector<OwnedRange> shards_of(size_t bucket, int64_t origin) const {
    std::vector<OwnedRange> shards;
    for (const ops::Segment& shard : table_[bucket]) {
      shards.push_back({.owner = static_cast<int>(shards.size()),
                        .first = static_cast<size_t>(shard.offset - origin),
                        .count = static_cast<size_t>(shard.size)});
    }
    return shards;
  }

  std::vector<ops::Segment> own_part_of_each_tensor() const {
    const FlatLayout& flat = replica().flat;
    std::vector<ops::Segment> segments = flat.segments;
    for (size_t index = 0; index < flat.buckets.size(); ++index) {
      const Bucket& bucket = flat.buckets[index];
      const ops::Segment mine =
          index < table_.size() ? table_[index][me_] : even_shard(bucket.slice, me_, replica().topology.host_ranks);
      for (const size_t tensor : bucket.parameters) segments[tensor] = overlap(segments[tensor], mine);
    }
    return segments;
  }

  Collective gathering(std::string name) const {
    return {.data = gradients().get(),
            .count = static_cast<size_t>(replica().flat.dense_end),
            .name = std::move(name),
            .shards = all_shards_};
  }

  StepBuilder::ShardWork apply_peer_updates() const {
    std::vector<std::vector<KernelArguments>> arguments(all_shards_.size());
    for (size_t shard = 0; shard < all_shards_.size(); ++shard) {
      for (const Addition& addition : additions_[shard]) {
        const std::vector<void*> bound{record_layout().state_of(addition.run.descent, records()).get(), nullptr,
                                       replica().weights.after(addition.run.weights.offset).get()};
        arguments[shard].push_back(resolve(addition.plan.launches.front(), bound, scratch_.get()));
      }
    }
    return [this, each = std::move(arguments)](Stream& stream, size_t shard, void* changes) mutable {
      for (size_t i = 0; i < additions_[shard].size(); ++i) {
        const Addition& addition = additions_[shard][i];
        each[shard][i].inputs[ops::AddChanges::changes_input] = static_cast<float*>(changes) + addition.place_in_shard;
        addition.plan.launches.front().kernel.launch(stream, each[shard][i]);
      }
    };
  }

  int me_;
  ShardTable table_;
  std::vector<OwnedRange> all_shards_;
  Routine squares_;
  std::vector<std::vector<Addition>> additions_;  ///< For each of all the shards.
  Address scratch_;
};

}  // namespace

std::unique_ptr<Exchange> make_sharded_exchange(const Replica& replica, MemoryPlan& memory) {
  return std::make_unique<ShardedExchange>(replica, memory);
}

}  // namespace lockstep
