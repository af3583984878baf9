#include "runtime/step/feeder.hpp"

#include <algorithm>

namespace lockstep {

Feeder::Feeder(Device& device, Stream& compute, const InputLayout& layout)
    : communicator_(*device.communicator),
      compute_(compute),
      layout_(layout),
      input_(device.backend->allocate(layout.bytes(layout.slots))) {
  Backend& backend = *device.backend;
  if (backend.is_host()) return;
  copier_ = backend.make_stream();
  for (Lane& lane : lanes_) {
    lane = {.staging = backend.allocate_staging(layout.bytes(layout.slots)),
            .landing = backend.allocate(layout.bytes(layout.slots)),
            .landed = backend.make_event(),
            .taken = backend.make_event()};
  }
}

std::byte* Feeder::stage(const Batch& batch, std::span<const Share> parts) {
  expect(parts.size() <= layout_.slots, "the input has a slot for each micro-batch");
  std::byte* base = on_device();
  if (copier_) {
    communicator_.wait(*lanes_[turn_].landed);
    base = lanes_[turn_].staging->data();
  }
  for (size_t slot = 0; slot < parts.size(); ++slot) {
    expect(static_cast<size_t>(parts[slot].count) <= layout_.slot_samples, "a micro-batch fits its slot");
    const Batch part = batch.slice(parts[slot].first, parts[slot].count);
    for (size_t field = 0; field < layout_.field_bytes.size(); ++field) {
      std::ranges::copy(part.field(field), layout_.field(base, slot, field));
    }
    std::ranges::copy(std::as_bytes(part.keys), layout_.keys(base, slot));
  }
  staged_bytes_ = layout_.bytes(parts.size());
  return base;
}

void Feeder::send() {
  if (!copier_) return;
  const Lane& lane = lanes_[turn_];
  turn_ = (turn_ + 1) % lanes_.size();

  copier_->wait(*lane.taken);
  copier_->copy(lane.landing->data(), lane.staging->data(), staged_bytes_);
  copier_->record(*lane.landed);

  compute_.wait(*lane.landed);
  compute_.copy(on_device(), lane.landing->data(), staged_bytes_);
  compute_.record(*lane.taken);
}

}  // namespace lockstep
