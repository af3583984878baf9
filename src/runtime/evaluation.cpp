#include <array>

#include "lockstep/data/loader.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "runtime/resources.hpp"

namespace lockstep {

ops::Tally evaluate(Runtime& runtime, const Dataset& data) {
  Resources& resources = runtime.resources();
  expect(data.size() == resources.workload.eval_samples, "the evaluation's batch sizes were compiled");
  const Sampler sampler({.samples = data.size(), .global_batch = resources.workload.global_batch, .shuffle = false});
  Loader loader(data, sampler, resources.sharding);

  void* tally = resources.inspected->data();
  resources.queue.stream().zero(tally, sizeof(ops::Tally));
  for (int64_t step = 1; step <= sampler.steps_per_epoch(); ++step) {
    resources.world.advance("reading evaluation data");
    const Batch& batch = loader.fetch(step);
    for (const Share part : forward_parts(resources.workload, batch.samples)) {
      resources.queue_forward(resources.plans.evaluation.at(part.count), batch, part, {&tally, 1});
    }
  }

  const ops::Tally mine = resources.queue.download(static_cast<const ops::Tally*>(tally));
  std::array sums{mine.loss, mine.targets, mine.hits};
  resources.world.sum(sums, "the end of the evaluation");
  return {.loss = sums[0], .targets = sums[1], .hits = sums[2]};
}

}  // namespace lockstep
