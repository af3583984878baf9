#include "runtime/plan/memory_plan.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t absurd_bytes = size_t{1} << 60U;

}  // namespace

size_t saturating_bytes(size_t count, size_t bytes) {
  return bytes > 0 && count > absurd_bytes / bytes ? absurd_bytes : count * bytes;
}

void Address::reserve(size_t bytes) const {
  expect(buffer_->memory == nullptr, "a buffer grows only before it is allocated");
  buffer_->bytes = std::max(buffer_->bytes, offset_ + bytes);
}

Address MemoryPlan::declare(MemoryUse use, size_t bytes, Allocator allocator) {
  return Address(buffers_.emplace_back(DeclaredBuffer{.use = use, .allocator = allocator, .bytes = bytes}));
}

Address MemoryPlan::declare_floats(MemoryUse use, int64_t count, Allocator allocator) {
  return declare(use, saturating_bytes(count, sizeof(float)), allocator);
}

size_t MemoryPlan::bytes(MemoryUse use) const {
  size_t sum = 0;
  for (const DeclaredBuffer& buffer : buffers_) {
    if (buffer.use == use) sum = std::min(sum + buffer.bytes, absurd_bytes);
  }
  return sum;
}

void MemoryPlan::allocate(Device& device, Allocator allocator) {
  for (DeclaredBuffer& buffer : buffers_) {
    if (buffer.allocator != allocator) continue;
    buffer.memory = allocator == Allocator::backend ? device.backend->allocate(buffer.bytes)
                                                    : device.communicator->allocate(buffer.bytes);
  }
}

}  // namespace lockstep
