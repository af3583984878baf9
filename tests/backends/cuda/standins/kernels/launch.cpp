#include <cxxabi.h>
#include <link.h>

#include <cstdlib>
#include <cstring>
#include <limits>

#include "gpu/gpu.hpp"
#include "kernels/block.hpp"
#include "kernels/cuda_on_host.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace lockstep::standin {
namespace {

/// Device code reaches it through built-in functions, which take no context.
BlockRunner& block_runner() {
  static BlockRunner runner;
  return runner;
}

/// This thread's storage for the library that has `anchor` in it.
std::span<std::byte> thread_storage_around(void* anchor) {
  std::span<std::byte> storage(static_cast<std::byte*>(anchor), 1);
  const auto widen = [](dl_phdr_info* library, size_t /*size*/, void* data) {
    auto& found = *static_cast<std::span<std::byte>*>(data);
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_TLS || !overlap(library->dlpi_tls_data, segment.p_memsz, found.data(), 1)) continue;
      found = {static_cast<std::byte*>(library->dlpi_tls_data), segment.p_memsz};
      return 1;
    }
    return 0;
  };
  if (dl_iterate_phdr(widen, &storage) == 0) fault("cannot find a kernel's shared memory");
  return storage;
}

void run_grid(const cudaLaunchConfig_t& config, const HostKernel& kernel, Dice& dice) {
  const std::span<std::byte> shared_memory = thread_storage_around(kernel.shared_memory());
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  for (const unsigned block : dice.permutation(gridDim.x)) {
    blockIdx = {.x = block};
    std::memset(shared_memory.data(), poison, shared_memory.size());
    block_runner().run(blockDim.x, kernel.thread, dice);
  }
}

std::string name_of(const HostKernel& kernel) {
  const std::unique_ptr<char, void (*)(void*)> signature(
      abi::__cxa_demangle(kernel.signature->name(), nullptr, nullptr, nullptr), std::free);
  return std::string("the kernel ") + (signature ? signature.get() : kernel.signature->name());
}

}  // namespace

cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const HostKernel& kernel) {
  LockedGpu gpu;
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  require_modelled(grid.y == 1 && grid.z == 1 && block.y == 1 && block.z == 1, "a launch in several dimensions");
  require_modelled(config.dynamicSmemBytes == 0 && config.numAttrs == 0, "dynamic shared memory, or an attribute,");
  if (grid.x == 0 || grid.x > std::numeric_limits<int>::max() || block.x == 0 || block.x > 1024) {
    return gpu->fail(cudaErrorInvalidConfiguration, "a launch needs 1 to 2^31 - 1 blocks of 1 to 1024 threads");
  }
  const std::string name = name_of(kernel);
  for (const void* pointer : kernel.pointer_arguments) {
    if (pointer != nullptr && gpu->memory.locate(pointer, 0, "an argument of " + name) == Space::pageable) {
      fault(name + " is given pageable memory");
    }
  }
  if (const Point end = gpu->stream(config.stream).end; gpu->settings.full_queue && !end.in_capture()) {
    gpu.wait_for(end.tasks);
  }
  return gpu->submit(config.stream, at_once(name, [=, &dice = gpu->dice] { run_grid(config, kernel, dice); }));
}

void wait_for_block(const std::source_location& site) { block_runner().wait_for_block(site); }

uint32_t swap_within_warp(unsigned mask, uint32_t value, unsigned lane_mask) {
  require_modelled(mask == 0xFFFFFFFFU, "a shuffle among part of a warp");
  return block_runner().swap_within_warp(value, lane_mask);
}

}  // namespace lockstep::standin
