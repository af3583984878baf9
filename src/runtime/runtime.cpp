#include "lockstep/runtime/runtime.hpp"

#include <utility>

#include "runtime/inference/forward_runner.hpp"
#include "runtime/optimizer/same_arithmetic.hpp"
#include "runtime/plan/memory_budget.hpp"
#include "runtime/plan/slow_paths.hpp"
#include "runtime/step/step_context.hpp"
#include "runtime/stored_tensors.hpp"

namespace lockstep {

struct Runtime::Parts {
  Parts(World& job, Device& target, std::unique_ptr<CompiledModel> allocated)
      : world(job),
        device(target),
        compiled(std::move(allocated)),
        replica(compiled->replica()),
        queue(device),
        feeder(device, queue.stream(), compiled->passes().input(), replica.model),
        forward(world, replica, compiled->passes(), queue, feeder) {}

  World& world;
  Device& device;
  std::unique_ptr<CompiledModel> compiled;
  const Replica& replica;
  DeviceQueue queue;
  Feeder feeder;
  ForwardRunner forward;
};

Runtime::Runtime(World& world, Device& device, const Model& model, const Workload& workload) {
  std::unique_ptr<CompiledModel> compiled = compile_within_memory(model, workload, world, *device.backend);
  if (const TrainingStep* step = compiled->training()) check_same_arithmetic(world, *device.backend, *step);
  compiled->allocate(world, device);
  world.together("setting up the device",
                 [&] { parts_ = std::make_unique<Parts>(world, device, std::move(compiled)); });
}

Runtime::~Runtime() = default;

const Model& Runtime::model() const { return parts_->replica.model; }

LazyTensor Runtime::weight(size_t parameter) const {
  return view_of(parts_->queue, model().parameters()[parameter], parts_->replica.weight(parameter).get());
}

StateDict Runtime::weights() const {
  StateDict tensors;
  for (size_t parameter = 0; parameter < model().parameters().size(); ++parameter) tensors.push_back(weight(parameter));
  return tensors;
}

std::optional<LazyTensor> Runtime::average(size_t parameter) const {
  const std::optional<Address> place = parts_->replica.average.of(parameter);
  if (!place) return std::nullopt;
  return view_of(parts_->queue, model().parameters()[parameter], place->get());
}

void Runtime::set_weights(const StateDict& tensors) {
  for (size_t index = 0; index < model().parameters().size(); ++index) {
    broadcast_to_devices(parts_->world, parts_->queue, model().parameters()[index], parts_->replica.weight(index).get(),
                         tensors);
  }
}

void Runtime::set_averages(const StateDict& tensors) {
  for (size_t index = 0; index < model().parameters().size(); ++index) {
    if (const std::optional<Address> place = parts_->replica.average.of(index)) {
      broadcast_to_devices(parts_->world, parts_->queue, model().parameters()[index], place->get(), tensors);
    }
  }
}

void Runtime::set_weight(size_t parameter, const LazyTensor& tensor) {
  upload_weight(parts_->queue, model().parameters()[parameter], parts_->replica.weight(parameter).get(), {tensor});
}

std::vector<SlowPath> Runtime::slow_paths() const {
  return slow_paths_of_all_ranks(parts_->compiled->passes(), parts_->world);
}

Sharding Runtime::sharding() const {
  const Sharding own = parts_->replica.sharding();
  return parts_->replica.reads_whole_batches() ? Sharding{.dealing = own.dealing} : own;
}

bool Runtime::shards_optimizer() const { return step_context().step.exchange().shards_optimizer(); }

ForwardRunner& Runtime::forward() const { return parts_->forward; }

Backend& Runtime::backend() const { return *parts_->device.backend; }

StepContext Runtime::step_context() const {
  const TrainingStep* step = parts_->compiled->training();
  expect(step != nullptr, "the workload has samples to train on");
  return {.world = parts_->world,
          .device = parts_->device,
          .queue = parts_->queue,
          .feeder = parts_->feeder,
          .step = *step};
}

}  // namespace lockstep
