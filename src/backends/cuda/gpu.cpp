#include "backends/cuda/gpu.hpp"

#include <algorithm>

#include "backends/cuda/status.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::cuda {
namespace {

constexpr int oldest_capability = 8;

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), fmt::format("describe GPU {}", device));
  return properties;
}

// As nvidia-smi shows it.
std::string uuid_of(int device) {
  const cudaUUID_t uuid = properties_of(device).uuid;
  std::string text = "GPU";
  for (size_t i = 0; i < sizeof(uuid.bytes); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

std::optional<std::string> why_too_old(int device) {
  const cudaDeviceProp properties = properties_of(device);
  if (properties.major >= oldest_capability) return std::nullopt;
  return fmt::format("GPU {} ({}) has compute capability {}.{}, and lockstep needs {}.0 or later", device,
                     properties.name, properties.major, properties.minor, oldest_capability);
}

std::string why_driver_fails() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "tell its driver's version");
  if (driver == 0) return "no NVIDIA driver is installed";
  return fmt::format("the NVIDIA driver is too old: it runs CUDA {}.{}, and lockstep was built with {}.{}",
                     driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

void refuse_shared_gpus(const World& world, const std::vector<std::string>& uuids) {
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto first = std::ranges::find(uuids, uuids[rank]) - uuids.begin();
    if (first == rank) continue;
    throw SharedError(ExitCode::bad_input,
                      fmt::format("ranks {} and {} would share one GPU ({} on {})\n"
                                  "  Start one rank for each GPU of a host, and check CUDA_VISIBLE_DEVICES.",
                                  first, rank, uuids[rank], world.members()[rank].host));
  }
}

}  // namespace

std::string describe_gpu(int device) {
  const cudaDeviceProp gpu = properties_of(device);
  return fmt::format("GPU {}: {}, {}, PCI {:04x}:{:02x}:{:02x}", device, gpu.name, format_bytes(gpu.totalGlobalMem),
                     gpu.pciDomainID, gpu.pciBusID, gpu.pciDeviceID);
}

std::string model_of_gpu(int device) {
  const cudaDeviceProp gpu = properties_of(device);
  return gpu.name;
}

std::optional<std::string> why_no_usable_gpu() {
  int visible = 0;
  const cudaError_t status = cudaGetDeviceCount(&visible);
  if (status == cudaErrorInsufficientDriver) return why_driver_fails();
  if (status != cudaSuccess) return fmt::format("CUDA finds no GPU ({})", cudaGetErrorString(status));
  for (int device = 0; device < visible; ++device) {
    if (!why_too_old(device)) return std::nullopt;
  }
  return why_too_old(0);
}

int choose_gpu(World& world) {
  int device = 0;
  std::string uuid;
  world.together("choosing GPUs", [&] {
    int visible = 0;
    check(cudaGetDeviceCount(&visible), "count the GPUs");
    // A scheduler may show each rank only its own GPU, so only the UUIDs can tell whether there are too few.
    device = world.host_rank() % visible;
    if (const auto reason = why_too_old(device)) refuse("{}\n  Hide it with CUDA_VISIBLE_DEVICES.", *reason);
    uuid = uuid_of(device);
  });
  refuse_shared_gpus(world, world.all_gather(uuid, "comparing GPUs"));
  return device;
}

}  // namespace lockstep::cuda
