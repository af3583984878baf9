// As PyTorch's DDP does it: each bucket is all-reduced while the backward pass goes on, and every rank updates all the
// weights.

#include "runtime/exchange/exchange.hpp"
#include "runtime/step/step_builder.hpp"

namespace lockstep {
namespace {

class ReplicatedExchange final : public Exchange {
 public:
  ReplicatedExchange(const Replica& owner, MemoryPlan& memory)
      : Exchange(owner, memory, RecordLayout(record_counts(owner)), Allocator::communicator) {}

  void compile(Backend& backend, Address scratch) override {
    squares_ = Routine(backend, scratch);
    add_squares(squares_, replica().flat.segments);
  }

  void add_gradients(StepBuilder& step) const override {
    step.add_accumulating_passes(
        [&](size_t bucket) { step.start_all_reduce(bucket_reduction("all-reduce", bucket, gradients())); });
    step.all_reduce(loss_reduction(record_layout().notes.end()));
    step.add(squares_);
  }

 private:
  Routine squares_;
};

}  // namespace

std::unique_ptr<Exchange> make_replicated_exchange(const Replica& replica, MemoryPlan& memory) {
  return std::make_unique<ReplicatedExchange>(replica, memory);
}

}  // namespace lockstep
