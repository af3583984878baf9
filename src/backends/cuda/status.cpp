#include "backends/cuda/status.hpp"

#include "lockstep/core/error.hpp"

namespace lockstep::cuda {
namespace {

// A launcher restarts a job that lost a rank, which helps only when the hardware or the system was at fault.
ExitCode exit_code_for(cudaError_t status) {
  switch (status) {
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorLaunchTimeout:
    case cudaErrorUnknown: return ExitCode::rank_lost;
    case cudaErrorMemoryAllocation:
    case cudaErrorDevicesUnavailable:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorSystemNotReady: return ExitCode::bad_input;
    default: return ExitCode::bug;
  }
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  clear_last_error();
  const ExitCode code = exit_code_for(status);
  fail(code, "CUDA cannot {}: {} ({})\n  {}", action, cudaGetErrorString(status), cudaGetErrorName(status),
       code == ExitCode::bug
           ? "Earlier work on the GPU may be the cause. Run lockstep-gpu-check, and report its output."
           : "Check the GPU, its driver and what else runs on it with nvidia-smi.");
}

}  // namespace lockstep::cuda
