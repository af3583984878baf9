#include "runtime/plan/compiled_model.hpp"

#include <utility>

namespace lockstep {

CompiledModel::CompiledModel(const Model& model, FlatLayout flat, const Workload& workload, const Topology& topology,
                             MakeExchange make_exchange)
    : replica_{.model = model, .flat = std::move(flat), .workload = workload, .topology = topology} {
  replica_.weights = memory_.declare_floats(MemoryUse::weights, replica_.flat.weights_end);
  if (workload.train_samples == 0) return;
  expect(!workload.optimizer.groups.empty(), "a workload that trains has an optimizer");
  replica_.descents = Descents(model, replica_.flat, workload.optimizer);
  if (const std::optional<double> decay = workload.optimizer.ema_decay) {
    replica_.average = WeightAverage(model, replica_.flat, *decay, replica_.weights, memory_);
  }
  training_ = std::make_unique<TrainingStep>(replica_, make_exchange, memory_);
}

void CompiledModel::compile(Backend& backend) {
  const auto options = training_ ? training_->pass_options() : CompiledPasses::StepOptions{};
  passes_ = std::make_unique<CompiledPasses>(replica_, options, backend, memory_);
  if (training_) training_->compile(*passes_, backend, memory_);
}

void CompiledModel::allocate(World& world, Device& device) {
  world.together("allocating memory", [&] { memory_.allocate(device, Allocator::backend); });
  memory_.allocate(device, Allocator::communicator);
}

FlatLayout lay_out(const Model& model, const Workload& workload) {
  if (workload.train_samples == 0) return lay_out_weights(model);
  return lay_out_training(model, workload.full_batch(), workload.bucket_bytes);
}

}  // namespace lockstep
