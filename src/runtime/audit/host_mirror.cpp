#include "runtime/audit/host_mirror.hpp"

#include <algorithm>
#include <cstdint>

#include "lockstep/device/host_backend.hpp"

namespace lockstep {

HostMirror::HostMirror(const DeviceQueue& queue, std::span<const Address> buffers) : queue_(queue) {
  for (const Address& buffer : buffers) {
    if (buffer.bytes_left() == 0) continue;
    copies_.push_back(
        {.original = {buffer.get(), buffer.bytes_left()}, .memory = allocate_on_host(buffer.bytes_left())});
    refresh(buffer);
  }
}

void HostMirror::refresh(Address buffer) const {
  queue_.download({at(buffer.get()), buffer.bytes_left()}, buffer.get());
}

std::byte* HostMirror::at(const void* on_device) const {
  const auto offset_in = [&](const Copy& copy) {
    return reinterpret_cast<uintptr_t>(on_device) - reinterpret_cast<uintptr_t>(copy.original.data());
  };
  const auto found =
      std::ranges::find_if(copies_, [&](const Copy& copy) { return offset_in(copy) < copy.original.size(); });
  expect(found != copies_.end(), "all that a pass works on is mirrored");
  return found->memory->data() + offset_in(*found);
}

}  // namespace lockstep
