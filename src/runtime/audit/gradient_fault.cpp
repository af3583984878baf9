#include "runtime/audit/gradient_fault.hpp"

#include <array>
#include <limits>

#include "lockstep/ops/tensor.hpp"
#include "runtime/step/step_context.hpp"

namespace lockstep {

GradientFault::GradientFault(const StepContext& context, Kind kind)
    : flat_(context.step.replica().flat), gradients_(context.step.exchange().gradients()) {
  Backend& backend = *context.device.backend;
  if (kind.nan) {
    const float nan = std::numeric_limits<float>::quiet_NaN();
    nan_ = backend.allocate(sizeof nan);
    context.queue.upload(nan_->data(), std::as_bytes(std::span(&nan, 1)));
  }
  for (const Bucket& bucket : flat_.buckets) {
    if (!kind.negated || bucket.slice.offset >= flat_.trained_end) break;
    Graph graph;
    const ops::Tensor values(graph, graph.add_input("gradients", {.shape = {bucket.slice.size}}));
    const std::array bound{values.id(), (-values).id()};
    negations_.push_back(compile(graph, bound, backend));
    expect(negations_.back().scratch_bytes == 0, "a negation needs no scratch memory");
  }
}

void GradientFault::append_to(Program& program, size_t bucket) const {
  if (bucket < negations_.size()) {
    void* place = gradients_.after(flat_.buckets[bucket].slice.offset).get();
    program.add(negations_[bucket], std::array{place, place}, nullptr);
  }
  if (!nan_ || bucket != 0) return;
  program.add("the nan_grad drill",
              [to = gradients_.get(), from = nan_->data()](Stream& stream) { stream.copy(to, from, sizeof(float)); });
}

}  // namespace lockstep
