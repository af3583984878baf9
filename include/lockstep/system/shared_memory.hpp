#pragma once

#include <cstddef>
#include <cstdint>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// Zeroed memory that other processes of this host and user can map. It never has a name, so the kernel frees it
/// with its last process, however that ends.
class SharedMemory {
 public:
  /// What another process needs in order to map it, for as long as the maker holds it.
  struct Handle {
    int32_t pid = 0;
    int32_t descriptor = -1;
    uint64_t inode = 0;
    uint64_t bytes = 0;
  };

  /// In /dev/shm, with every page reserved: a lack of room is an `Error` now, and not a SIGBUS later.
  static SharedMemory reserve(size_t bytes);
  /// For a page or so, which must be had even when /dev/shm is full.
  static SharedMemory small(size_t bytes);
  static SharedMemory attach(const Handle& handle);

  SharedMemory(SharedMemory&& other) noexcept;
  SharedMemory& operator=(SharedMemory&&) = delete;
  ~SharedMemory();

  std::byte* data() const { return data_; }
  Handle handle() const;

 private:
  SharedMemory(Descriptor file, size_t bytes);

  Descriptor file_;
  size_t bytes_;
  std::byte* data_;
};

}  // namespace lockstep
