// The driver calls by which the executable decides whether to open its plugin.

#include <cuda.h>

#include "gpu/settings.hpp"

using lockstep::standin::read_settings;

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return read_settings().gpus.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  const size_t gpus = read_settings().gpus.size();
  if (gpus == 0) return CUDA_ERROR_NOT_INITIALIZED;
  *count = static_cast<int>(gpus);
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = read_settings().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "an error of the stand-in driver";
  return CUDA_SUCCESS;
}
