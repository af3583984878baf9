#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "gpu/handles.hpp"
#include "gpu/memory.hpp"
#include "gpu/scheduler.hpp"
#include "gpu/settings.hpp"
#include "gpu/stream.hpp"

namespace lockstep::standin {

/// The process's simulated GPU. There is one for all, since NVIDIA's C interfaces take no context.
struct Gpu {
  Gpu() = default;
  /// Writes the report, and faults if anything was leaked.
  ~Gpu();

  /// Records an error for cudaGetLastError, and prints its reason.
  cudaError_t fail(cudaError_t error, std::string_view reason);
  /// Like `fail`, and the capture under way is lost.
  cudaError_t spoil_capture(cudaError_t error, std::string_view reason);
  /// For calls that allocate or wait.
  cudaError_t forbid_in_capture(std::string_view call);
  /// For calls that need a context on the calling thread's device. Faults if the process has one on another.
  void use_current_device();

  Stream& stream(cudaStream_t handle) const;
  /// Queues work on a stream, or adds it to the capture that the stream is in.
  cudaError_t submit(cudaStream_t handle, Work work);

  const Settings settings = read_settings();
  Dice dice{settings.seed};
  Memory memory;
  Scheduler scheduler{memory, settings.seed};
  Handles handles;
  std::shared_ptr<Capture> capture;  ///< The one under way.
  std::optional<int> device_in_use;
  cudaError_t last_error = cudaSuccess;
  std::map<std::string, uint64_t> report;
};

/// The GPU, for one thread at a time.
class LockedGpu {
 public:
  LockedGpu();
  Gpu* operator->() const { return gpu_; }
  Gpu& operator*() const { return *gpu_; }

  /// Blocks until `goals` are done. Other threads have their turns meanwhile, so that one of them can abort NCCL.
  void wait_for(const Tasks& goals);
  /// Lets other threads and processes run.
  void rest();

 private:
  Gpu* gpu_;
  std::unique_lock<std::mutex> lock_;
};

/// Each thread has its own, which starts as 0.
int& current_device();

}  // namespace lockstep::standin
