#pragma once

// All that the executable knows of liblockstep_cuda.so. Loading NVIDIA's libraries costs time and memory, and they may
// be missing, so the back end is opened only when a GPU is there.

#include <optional>
#include <string>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep {

struct CudaPlugin {
  static constexpr const char* file_name = "liblockstep_cuda.so";
  static constexpr const char* entry_name = "lockstep_cuda_plugin";
  static constexpr const char* fingerprint_name = "lockstep_cuda_fingerprint";

  /// Local: why this process cannot use its GPUs, if it cannot.
  std::optional<std::string> (*why_unusable)();
  /// Collective: gives each rank a GPU of its own, and joins them with NCCL. `world` must outlive the device.
  Device (*open_device)(World& world, const BackendOptions& backend, const CommunicatorOptions& communicator);
};

}  // namespace lockstep

/// A hash of the headers that the executable and the plugin share. Each has its own copy of this function, and unless
/// the two agree, nothing else in the plugin is safe to call.
extern "C" [[gnu::visibility("default")]] const char* lockstep_cuda_fingerprint();

extern "C" [[gnu::visibility("default")]] const lockstep::CudaPlugin* lockstep_cuda_plugin();
