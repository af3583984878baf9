#pragma once

// Put before each .cu file, this lets g++ compile it as it is.
//
// Shared memory is thread-local storage: blocks run one after another on one thread, and the loader tells where a
// library keeps that storage, so it can be poisoned. The library that holds the kernels must therefore have no other.

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <source_location>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

namespace lockstep::standin {

struct HostKernel {
  std::function<void()> thread;
  const std::type_info* signature = nullptr;
  std::vector<const void*> pointer_arguments;
  /// Gives some address in the shared memory of the kernel's library.
  void* (*shared_memory)() = nullptr;
};

cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const HostKernel& kernel);
void wait_for_block(const std::source_location& site);
uint32_t swap_within_warp(unsigned mask, uint32_t value, unsigned lane_mask);

inline void* find_shared_memory() {
  thread_local char anchor;
  return &anchor;
}

template <typename Argument>
const void* pointer_in(const Argument& argument) {
  if constexpr (std::is_pointer_v<Argument>) return argument;
  return nullptr;
}

template <typename... Parameters, typename... Arguments>
cudaError_t launch_on_host(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "a kernel's arguments are copied as bytes");
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel takes at most 4 KiB of arguments");
  return [&](Parameters... frozen) {
    return queue_kernel(*config, {.thread = [=] { kernel(frozen...); },
                                  .signature = &typeid(void(Parameters...)),
                                  .pointer_arguments = {pointer_in(frozen)...},
                                  .shared_memory = find_shared_memory});
  }(std::forward<Arguments>(arguments)...);
}

}  // namespace lockstep::standin

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's.
#undef __shared__
#define __shared__ thread_local
#define cudaLaunchKernelEx ::lockstep::standin::launch_on_host
#define __launch_bounds__(...)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

inline void __syncthreads(const std::source_location& site = std::source_location::current()) {
  lockstep::standin::wait_for_block(site);
}

inline float __fadd_rn(float a, float b) { return a + b; }
/// It may be off by 2 ulp.
inline float __fdividef(float a, float b) { return a / b * (1 - 0x1p-23F); }

template <typename Word>
Word __shfl_xor_sync(unsigned mask, Word value, int lane_mask) {
  return std::bit_cast<Word>(lockstep::standin::swap_within_warp(mask, std::bit_cast<uint32_t>(value), lane_mask));
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
