#include "lockstep/runtime/runtime.hpp"

#include <algorithm>

#include "runtime/plan/memory_budget.hpp"
#include "runtime/plan/slow_paths.hpp"
#include "runtime/resources.hpp"
#include "runtime/step/program.hpp"
#include "runtime/stored_tensors.hpp"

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
      weights(device.backend->allocate(plans.flat.weights_end * sizeof(float))),
      scratch(device.backend->allocate(plans.model_scratch_bytes())),
      inspected(device.backend->allocate(std::max(plans.probe.bytes, sizeof(ops::LossSums)))),
      outputs(device.backend->allocate(plans.output_bytes)) {}

Batch Resources::own_share(const Batch& batch) const {
  if (plans.flat.groups.empty()) return batch;
  const auto [first, count] = share_of(batch.global_samples, sharding);
  return batch.slice(first, count);
}

std::vector<void*> Resources::bind_model(size_t slot) const {
  std::vector<void*> addresses;
  for (size_t field = 0; field < plans.input.field_bytes.size(); ++field) {
    addresses.push_back(plans.input.field(feeder.on_device(), slot, field));
  }
  addresses.push_back(plans.input.keys(feeder.on_device(), slot));
  for (size_t parameter = 0; parameter < model.parameters().size(); ++parameter) addresses.push_back(weight(parameter));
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

const Model& Runtime::model() const { return resources_->model; }

HostTensor Runtime::weight(size_t parameter) const {
  return download(resources_->queue, model().parameters()[parameter], resources_->weight(parameter));
}

std::vector<HostTensor> Runtime::weights() const {
  std::vector<HostTensor> tensors;
  tensors.reserve(model().parameters().size());
  for (size_t parameter = 0; parameter < model().parameters().size(); ++parameter) tensors.push_back(weight(parameter));
  return tensors;
}

void Runtime::set_weights(std::span<const HostTensor> tensors) {
  for (size_t index = 0; index < model().parameters().size(); ++index) {
    const Parameter& parameter = model().parameters()[index];
    if (!upload(resources_->queue, parameter, resources_->weight(index), tensors)) {
      refuse("the saved weights lack the model's {}", parameter.name);
    }
  }
}

std::vector<SlowPath> Runtime::slow_paths() const {
  return slow_paths_of_all_ranks(resources_->plans, resources_->world);
}

Sharding Runtime::sharding() const { return resources_->plans.flat.groups.empty() ? resources_->sharding : Sharding{}; }

}  // namespace lockstep
