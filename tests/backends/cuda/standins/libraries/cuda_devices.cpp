// The CUDA runtime: devices, versions and errors.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "gpu/gpu.hpp"

using namespace lockstep::standin;

namespace {

cudaError_t find_any_device(Gpu& gpu) {
  // A runtime works with any driver of its own major version, or a later one.
  if (gpu.settings.driver_version / 1000 < CUDART_VERSION / 1000) return gpu.last_error = cudaErrorInsufficientDriver;
  if (gpu.settings.gpus.empty()) return gpu.last_error = cudaErrorNoDevice;
  return cudaSuccess;
}

cudaError_t find_device(Gpu& gpu, int device) {
  if (const cudaError_t error = find_any_device(gpu)) return error;
  if (device < 0 || device >= std::ssize(gpu.settings.gpus)) return gpu.fail(cudaErrorInvalidDevice, "no such GPU");
  return cudaSuccess;
}

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

/// The errors that a user may meet. Any other is a mistake in the caller, whose reason was printed.
ErrorText text_of(cudaError_t error) {
  constexpr std::array texts{ErrorText{cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
                             ErrorText{cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
                             ErrorText{cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver",
                                       "CUDA driver version is insufficient for CUDA runtime version"}};
  const auto* found = std::ranges::find(texts, error, &ErrorText::error);
  return found != texts.end() ? *found : ErrorText{error, "cudaError", "refused by the stand-in"};
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  const LockedGpu gpu;
  if (const cudaError_t error = find_any_device(*gpu)) return error;  // The real one leaves `count` unwritten too.
  *count = static_cast<int>(gpu->settings.gpus.size());
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  const LockedGpu gpu;
  if (const cudaError_t error = find_device(*gpu, device)) return error;
  current_device() = device;
  gpu->use_current_device();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const LockedGpu gpu;
  if (const cudaError_t error = find_device(*gpu, device)) return error;
  *properties = {.name = "Stand-in GPU"};
  std::memset(&properties->uuid, gpu->settings.gpus[device], sizeof properties->uuid);
  properties->pciBusID = gpu->settings.gpus[device];
  properties->major = 9;
  properties->totalGlobalMem = gpu->settings.memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = LockedGpu()->settings.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(LockedGpu()->last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }
