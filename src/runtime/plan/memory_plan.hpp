#pragma once

#include <deque>
#include <memory>

#include "lockstep/comm/communicator.hpp"

namespace lockstep {

/// What `lockstep plan` lists a buffer under.
enum class MemoryUse { weights, gradients, optimizer_state, activations, input };

/// Who allocates a buffer. Collectives work only on the communicator's.
enum class Allocator { backend, communicator };

struct DeclaredBuffer {
  MemoryUse use = MemoryUse::activations;
  Allocator allocator = Allocator::backend;
  size_t bytes = 0;
  std::unique_ptr<Buffer> memory;  ///< Null until `MemoryPlan::allocate`.
};

/// A place in a declared buffer. Work can be bound to it before the buffer is allocated.
class Address {
 public:
  Address() = default;
  explicit Address(DeclaredBuffer& buffer, size_t offset = 0) : buffer_(&buffer), offset_(offset) {}

  /// The place `count` values further on.
  template <typename Value = float>
  Address after(size_t count) const {
    return Address(*buffer_, offset_ + (count * sizeof(Value)));
  }
  /// Grows the buffer, if need be, so that `bytes` follow this place. For scratch memory, which has many users.
  void reserve(size_t bytes) const;
  /// From here to the end of the buffer.
  size_t bytes_left() const { return buffer_->bytes - offset_; }
  /// On the device, once it is allocated.
  template <typename Value = std::byte>
  Value* get() const {
    expect(buffer_ != nullptr && buffer_->memory != nullptr, "memory is allocated before it is used");
    return reinterpret_cast<Value*>(buffer_->memory->data() + offset_);
  }

 private:
  DeclaredBuffer* buffer_ = nullptr;
  size_t offset_ = 0;
};

/// The one list of a rank's device memory. Each part of the runtime declares its buffers here, and both the forecast
/// and the allocation read the list, so they cannot disagree.
class MemoryPlan {
 public:
  Address declare(MemoryUse use, size_t bytes, Allocator allocator = Allocator::backend);
  Address declare_floats(MemoryUse use, int64_t count, Allocator allocator = Allocator::backend);

  size_t bytes(MemoryUse use) const;

  /// Allocates all that was declared for `allocator`, zeroed. Collective if that is the communicator.
  void allocate(Device& device, Allocator allocator);

 private:
  std::deque<DeclaredBuffer> buffers_;  ///< A deque, since addresses point into it.
};

/// `count * bytes`, but it saturates, so that absurd sizes can be added up and refused.
size_t saturating_bytes(size_t count, size_t bytes);

}  // namespace lockstep
