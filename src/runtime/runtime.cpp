#include "lockstep/runtime/runtime.hpp"

#include <algorithm>

#include "runtime/memory_budget.hpp"
#include "runtime/program.hpp"
#include "runtime/resources.hpp"

namespace lockstep {

Resources::Resources(World& job, Device& target, const Model& network, const Workload& work, Plans compiled)
    : world(job),
      device(target),
      model(network),
      workload(work),
      sharding(work.sharding(job.rank(), job.size())),
      plans(std::move(compiled)),
      queue(device),
      feeder(device, queue.stream(), plans.input),
      weights(device.backend->allocate(plans.flat.flat_type().bytes()), model, plans.flat),
      scratch(device.backend->allocate(plans.model_scratch_bytes())),
      inspected(device.backend->allocate(std::max(plans.probe_bytes, sizeof(ops::Tally)))) {}

std::vector<void*> Resources::bind_model(size_t slot) const {
  const MicroBatchView input = plans.input.micro_batch(feeder.on_device(), slot);
  std::vector<void*> addresses{input.inputs, input.targets, input.keys};
  weights.bind(addresses);
  return addresses;
}

void Resources::queue_forward(const Plan& plan, const Batch& batch, Share part, std::span<void* const> results) {
  feeder.stage(batch, {&part, 1});
  feeder.send();
  std::vector<void*> bound = bind_model(0);
  bound.insert(bound.end(), results.begin(), results.end());
  Program program;
  program.add(plan, bound, scratch->data());
  program.queue(queue.stream(), world);
}

Runtime::Runtime(World& world, Device& device, const Model& model, const Workload& workload) {
  world.together("compiling the model", [&] {
    resources_ = std::make_unique<Resources>(world, device, model, workload,
                                             compile_within_memory(model, workload, world, *device.backend));
  });
}

Runtime::~Runtime() = default;

std::vector<HostTensor> Runtime::weights() const {
  std::vector<HostTensor> tensors;
  resources_->weights.download(resources_->queue, tensors);
  return tensors;
}

void Runtime::set_weights(std::span<const HostTensor> tensors) {
  if (!resources_->weights.upload(resources_->queue, tensors))
    refuse("the saved weights lack some of the model's tensors");
}

Sharding Runtime::sharding() const { return resources_->sharding; }

}  // namespace lockstep
