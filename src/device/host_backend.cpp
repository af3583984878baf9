#include "lockstep/device/host_backend.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// Fresh pages are zero and aligned, and cost nothing until they are touched.
class MappedBuffer final : public Buffer {
 public:
  explicit MappedBuffer(size_t bytes)
      : size_(std::max<size_t>(bytes, 1)),
        data_(::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data_ == MAP_FAILED) refuse("the system would not give {} of memory", format_bytes(bytes));
    // Kernels stride through these buffers, and would miss the TLB on small pages. It is a hint, so it may fail.
    ::madvise(data_, size_, MADV_HUGEPAGE);
  }
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;
  ~MappedBuffer() override { ::munmap(data_, size_); }

  std::byte* data() const override { return static_cast<std::byte*>(data_); }

 private:
  size_t size_;
  void* data_;
};

class PassedEvent final : public Event {
 public:
  bool has_passed() const override { return true; }
};

class ImmediateStream final : public Stream {
 public:
  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }
  void zero(void* to, size_t bytes) override { std::memset(to, 0, bytes); }
  void record(Event& /*event*/) override {}
  void wait(const Event& /*event*/) override {}
  std::unique_ptr<Recording> capture(const std::function<void()>& /*queue_work*/) override { return nullptr; }
};

}  // namespace

std::unique_ptr<Buffer> allocate_on_host(size_t bytes) { return std::make_unique<MappedBuffer>(bytes); }

std::unique_ptr<Stream> HostBackend::make_stream() { return std::make_unique<ImmediateStream>(); }

std::unique_ptr<Event> HostBackend::make_event() { return std::make_unique<PassedEvent>(); }

}  // namespace lockstep
