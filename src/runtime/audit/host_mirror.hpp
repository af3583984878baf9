#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/plan/memory_plan.hpp"
#include "runtime/step/device_queue.hpp"

namespace lockstep {

/// Copies of some of the device's buffers in host memory, for a host back end to work on in the device's stead.
class HostMirror {
 public:
  HostMirror(const DeviceQueue& queue, std::span<const Address> buffers);

  /// Copies one of them again.
  void refresh(Address buffer) const;
  /// The copy of a place in one of them.
  std::byte* at(const void* on_device) const;

 private:
  struct Copy {
    std::span<const std::byte> original;
    std::unique_ptr<Buffer> memory;
  };

  const DeviceQueue& queue_;
  std::vector<Copy> copies_;
};

}  // namespace lockstep
