#include "runtime/training_buffers.hpp"

namespace lockstep {
namespace {

std::vector<std::string> moment_names(const ops::UpdateRule& rule) {
  if (rule.moments() == 2) return {".exp_avg", ".exp_avg_sq"};
  return std::vector<std::string>(rule.moments(), ".momentum_buffer");
}

// Only what is all-reduced comes from the communicator.
std::unique_ptr<Buffer> allocate_gradients(Resources& resources) {
  const size_t bytes = resources.plans.flat.flat_type().bytes();
  const Device& device = resources.device;
  return resources.workload.reproducible ? device.backend->allocate(bytes) : device.communicator->allocate(bytes);
}

}  // namespace

TrainingBuffers::TrainingBuffers(Resources& resources)
    : gradients(allocate_gradients(resources), resources.model, resources.plans.flat),
      flat_scratch(resources.device.backend->allocate(resources.plans.flat_scratch_bytes())),
      record_memory(resources.device.communicator->allocate(resources.plans.input.records.bytes())),
      records(resources.plans.input.records.view(record_memory->data())),
      record_reduction{.data = records.tallies.data(),
                       .count = resources.plans.input.records.summed_bytes() / sizeof(double),
                       .dtype = DType::f64,
                       .name = "the all-reduce of the loss"},
      effect_reduction{.data = records.effect,
                       .count = sizeof(ops::UpdateEffect) / sizeof(double),
                       .dtype = DType::f64,
                       .name = "the all-reduce after the update"} {
  const GradientLayout& flat = resources.plans.flat;
  Backend& backend = *resources.device.backend;
  if (!resources.plans.accumulate.empty()) {
    accumulator.emplace(backend.allocate(flat.flat_type().bytes()), resources.model, flat);
  }
  for (const std::string& name : moment_names(resources.workload.rule)) {
    moments.emplace_back(backend.allocate(flat.flat_type().bytes()), resources.model, flat, name);
  }

  const DType dtype = resources.workload.reproducible ? DType::i64 : DType::f32;
  if (dtype == DType::i64) fixed_point_sums = resources.device.communicator->allocate(flat.flat_type(dtype).bytes());
  std::byte* summed = fixed_point_sums ? fixed_point_sums->data() : reinterpret_cast<std::byte*>(gradients.data());
  for (const Bucket& bucket : flat.buckets) {
    bucket_reductions.push_back({.data = summed + (bucket.slice.offset * size_of(dtype)),
                                 .count = static_cast<size_t>(bucket.slice.size),
                                 .dtype = dtype,
                                 .name = fmt::format("the all-reduce of bucket {}", bucket_reductions.size())});
  }
}

}  // namespace lockstep
