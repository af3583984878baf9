#include "backends/cuda/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "backends/cuda/stream.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::cuda {
namespace {

template <auto Free>
class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(cudaError_t (*allocate)(void**, size_t), size_t bytes, std::string_view kind) {
    void* memory = nullptr;
    // CUDA answers a request for nothing with a null pointer.
    check(allocate(&memory, std::max<size_t>(bytes, 1)), fmt::format("allocate {} of {}", format_bytes(bytes), kind));
    memory_.reset(static_cast<std::byte*>(memory));
  }

  std::byte* data() const override { return memory_.get(); }

 private:
  Owned<std::byte*, Free> memory_;
};

// On a stream of its own, so that the wait is never for a collective.
std::unique_ptr<Buffer> allocate_and_fill(size_t bytes, const auto& fill) {
  auto buffer = std::make_unique<CudaBuffer<cudaFree>>(cudaMalloc, bytes, "GPU memory");
  CudaStream stream;
  fill(stream, buffer->data());
  check(cudaStreamSynchronize(stream.handle()), "fill new memory");
  return buffer;
}

}  // namespace

std::unique_ptr<Buffer> allocate_on_device(size_t bytes) {
  return allocate_and_fill(bytes, [&](Stream& stream, void* memory) { stream.zero(memory, bytes); });
}

std::unique_ptr<Buffer> allocate_pinned(size_t bytes) {
  auto buffer = std::make_unique<CudaBuffer<cudaFreeHost>>(cudaMallocHost, bytes, "page-locked host memory");
  std::memset(buffer->data(), 0, bytes);
  return buffer;
}

std::unique_ptr<Buffer> upload(const void* data, size_t bytes) {
  return allocate_and_fill(bytes, [&](Stream& stream, void* memory) { stream.copy(memory, data, bytes); });
}

}  // namespace lockstep::cuda
