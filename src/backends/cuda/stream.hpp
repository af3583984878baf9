#pragma once

#include "backends/cuda/status.hpp"
#include "lockstep/device/stream.hpp"

namespace lockstep::cuda {

class CudaEvent final : public Event {
 public:
  CudaEvent();
  bool has_passed() const override;
  cudaEvent_t handle() const { return handle_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> handle_;
};

enum class Priority { normal, high };

/// It is not ordered with CUDA's default stream, which the back end never uses.
class CudaStream final : public Stream {
 public:
  explicit CudaStream(Priority priority = Priority::normal);

  void copy(void* to, const void* from, size_t bytes) override;
  void zero(void* to, size_t bytes) override;
  void record(Event& event) override;
  void wait(const Event& event) override;
  std::unique_ptr<Recording> capture(const std::function<void()>& queue_work) override;
  cudaStream_t handle() const { return handle_.get(); }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
};

/// For a stream that this back end made.
inline cudaStream_t handle_of(Stream& stream) { return static_cast<CudaStream&>(stream).handle(); }

}  // namespace lockstep::cuda
