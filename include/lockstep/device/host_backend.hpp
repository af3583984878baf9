#pragma once

#include "lockstep/device/backend.hpp"

namespace lockstep {

/// Zeroed, aligned host memory. Refuses what the system will not give.
std::unique_ptr<Buffer> allocate_on_host(size_t bytes);

/// What the back ends that compute on the host share: its memory, and streams that run work as it is queued.
class HostBackend : public Backend {
 public:
  bool is_host() const final { return true; }
  std::optional<size_t> free_memory() const final { return std::nullopt; }
  std::unique_ptr<Buffer> allocate(size_t bytes) final { return allocate_on_host(bytes); }
  std::unique_ptr<Buffer> allocate_staging(size_t bytes) final { return allocate_on_host(bytes); }
  std::unique_ptr<Stream> make_stream() final;
  std::unique_ptr<Event> make_event() final;
};

}  // namespace lockstep
