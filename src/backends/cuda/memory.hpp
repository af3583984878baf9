#pragma once

#include <memory>

#include "lockstep/device/stream.hpp"

namespace lockstep::cuda {

// Each of these waits until its buffer is ready for any stream, so none may be called during a capture.

std::unique_ptr<Buffer> allocate_on_device(size_t bytes);
/// Page-locked host memory.
std::unique_ptr<Buffer> allocate_pinned(size_t bytes);
/// A copy on the device, for the tables that a kernel is prepared with.
std::unique_ptr<Buffer> upload(const void* data, size_t bytes);

}  // namespace lockstep::cuda
