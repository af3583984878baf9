#include "runtime/step/device_queue.hpp"

#include <algorithm>
#include <cstring>

namespace lockstep {
namespace {

constexpr size_t staging_bytes = 1 << 20;

}  // namespace

DeviceQueue::DeviceQueue(Device& device)
    : communicator_(*device.communicator),
      stream_(device.backend->make_stream()),
      done_(device.backend->make_event()),
      staging_(device.backend->is_host() ? nullptr : device.backend->allocate_staging(staging_bytes)) {}

void DeviceQueue::finish() const {
  stream_->record(*done_);
  communicator_.wait(*done_);
}

void DeviceQueue::upload(void* to, std::span<const std::byte> bytes) const {
  if (!staging_) return stream_->copy(to, bytes.data(), bytes.size());
  for (size_t offset = 0; offset < bytes.size(); offset += staging_bytes) {
    const size_t count = std::min(staging_bytes, bytes.size() - offset);
    std::memcpy(staging_->data(), bytes.data() + offset, count);
    stream_->copy(static_cast<std::byte*>(to) + offset, staging_->data(), count);
    finish();
  }
}

void DeviceQueue::download(std::span<std::byte> into, const void* from) const {
  if (!staging_) return stream_->copy(into.data(), from, into.size());
  for (size_t offset = 0; offset < into.size(); offset += staging_bytes) {
    const size_t count = std::min(staging_bytes, into.size() - offset);
    stream_->copy(staging_->data(), static_cast<const std::byte*>(from) + offset, count);
    finish();
    std::memcpy(into.data() + offset, staging_->data(), count);
  }
}

}  // namespace lockstep
