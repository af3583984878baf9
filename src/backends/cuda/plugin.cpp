#include "lockstep/backends/cuda/plugin.hpp"

#include "backends/cuda/backend.hpp"
#include "backends/cuda/gpu.hpp"
#include "backends/cuda/nccl/nccl_communicator.hpp"

namespace lockstep::cuda {
namespace {

Device open_device(World& world, const BackendOptions& backend, const CommunicatorOptions& communicator) {
  const int gpu = choose_gpu(world);
  Device device;
  world.together("opening the GPUs", [&] { device.backend = make_backend(gpu, backend); });
  device.communicator = make_nccl_communicator(world, communicator);
  return device;
}

constexpr CudaPlugin plugin{.why_unusable = why_no_usable_gpu, .open_device = open_device};

}  // namespace
}  // namespace lockstep::cuda

const lockstep::CudaPlugin* lockstep_cuda_plugin() { return &lockstep::cuda::plugin; }
