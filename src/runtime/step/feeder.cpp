#include "runtime/step/feeder.hpp"

#include "runtime/step/packer.hpp"

namespace lockstep {

InputMemory declare_input(const InputLayout& layout, const Backend& backend, MemoryPlan& memory) {
  const auto declare = [&] { return memory.declare(MemoryUse::input, layout.bytes(layout.slots)); };
  InputMemory input{.layout = layout, .buffer = declare()};
  if (!backend.is_host()) input.landings = {declare(), declare()};
  return input;
}

Feeder::Feeder(Device& device, Stream& compute, const InputMemory& input, const Model& model)
    : communicator_(*device.communicator),
      compute_(compute),
      model_(model),
      layout_(input.layout),
      input_(input.buffer.get()) {
  Backend& backend = *device.backend;
  if (backend.is_host()) return;
  copier_ = backend.make_stream();
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane] = {.staging = backend.allocate_staging(layout_.bytes(layout_.slots)),
                    .landing = input.landings[lane].get(),
                    .landed = backend.make_event(),
                    .taken = backend.make_event()};
  }
}

std::byte* Feeder::stage(const Batch& batch, std::span<const Shard> parts, std::span<const PassSize> sizes) {
  expect(parts.size() <= layout_.slots, "the input has a slot for each micro-batch");
  std::byte* base = input_;
  if (copier_) {
    communicator_.wait(*lanes_[turn_].landed);
    base = lanes_[turn_].staging->data();
  }
  for (size_t slot = 0; slot < parts.size(); ++slot) {
    write_slot(batch.slice(parts[slot].first, parts[slot].count), sizes[slot], model_, layout_, slot, base);
  }
  staged_bytes_ = layout_.bytes(parts.size());
  return base;
}

void Feeder::send() {
  if (!copier_) return;
  const Lane& lane = lanes_[turn_];
  turn_ = (turn_ + 1) % lanes_.size();

  copier_->wait(*lane.taken);
  copier_->copy(lane.landing, lane.staging->data(), staged_bytes_);
  copier_->record(*lane.landed);

  compute_.wait(*lane.landed);
  compute_.copy(input_, lane.landing, staged_bytes_);
  compute_.record(*lane.taken);
}

}  // namespace lockstep
