#include "runtime/exchange/training_buffers.hpp"

namespace lockstep {
namespace {

// Only what is all-reduced comes from the communicator.
std::unique_ptr<Buffer> allocate_gradients(Resources& resources) {
  const size_t bytes = resources.plans.flat.summed_type().bytes();
  const Device& device = resources.device;
  return resources.workload.reproducible ? device.backend->allocate(bytes) : device.communicator->allocate(bytes);
}

Reduction doubles(void* data, size_t bytes, std::string name) {
  return {.data = data, .count = bytes / sizeof(double), .dtype = DType::f64, .name = std::move(name)};
}

}  // namespace

TrainingBuffers::TrainingBuffers(Resources& resources)
    : gradients(allocate_gradients(resources)),
      flat_scratch(resources.device.backend->allocate(resources.plans.flat_scratch_bytes())),
      record_memory(resources.device.communicator->allocate(resources.plans.input.records.bytes())),
      records(resources.plans.input.records.view(record_memory->data())),
      effect_reduction(
          doubles(records.effects.data(), records.effects.size_bytes(), "the all-reduce after the update")),
      fence(doubles(records.fence, sizeof(double), "the exchange of the updated slices")) {
  const FlatLayout& flat = resources.plans.flat;
  Communicator& communicator = *resources.device.communicator;
  if (may_slice(resources.workload, flat)) peers = communicator.peers_of(*gradients);
  const size_t summed_bytes = resources.plans.input.records.summed_bytes();
  record_reduction = doubles(records.tallies.data(), summed_bytes + (is_sliced() ? records.squares.size_bytes() : 0),
                             "the all-reduce of the loss");

  const DType dtype = resources.workload.reproducible ? DType::i64 : DType::f32;
  if (dtype == DType::i64) fixed_point_sums = communicator.allocate(flat.summed_type(dtype).bytes());
  std::byte* summed = (fixed_point_sums ? fixed_point_sums : gradients)->data();
  for (const Bucket& bucket : flat.buckets) {
    Reduction reduction{.data = summed + (bucket.slice.offset * size_of(dtype)),
                        .count = static_cast<size_t>(bucket.slice.size),
                        .dtype = dtype,
                        .name = fmt::format("the all-reduce of bucket {}", bucket_reductions.size()),
                        .may_narrow = bucket.slice.offset < flat.trained_end};
    if (is_sliced() && bucket.slice.offset < flat.dense_end) {
      const ops::Segment mine = part_of(bucket.slice, resources.sharding.rank, resources.sharding.ranks);
      reduction.own_part = {.first = static_cast<size_t>(mine.offset - bucket.slice.offset),
                            .count = static_cast<size_t>(mine.size)};
    }
    bucket_reductions.push_back(std::move(reduction));
  }
}

}  // namespace lockstep
