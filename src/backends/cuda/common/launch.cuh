#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "backends/cuda/status.hpp"
#include "lockstep/core/tensor_type.hpp"

namespace lockstep::cuda {

inline constexpr int warp_threads = 32;
inline constexpr int block_threads = 256;
inline constexpr int block_warps = block_threads / warp_threads;

/// Enough to fill any GPU. It is not taken from the device, since the grid decides the order of sums.
inline constexpr int64_t max_blocks = 2048;

/// The grid that gives each of `items` a thread, or as near to that as `max_blocks` allows.
inline int64_t blocks_for(int64_t items) {
  return std::clamp<int64_t>(divide_up<int64_t>(items, block_threads), 1, max_blocks);
}

/// Every kernel starts here, on a one-dimensional grid of blocks of `block_threads`.
template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, cudaStream_t stream, const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(block_threads);
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

/// With `grid_threads`, for loops in which the grid strides over its items.
__device__ inline int64_t grid_thread() { return (int64_t{blockIdx.x} * block_threads) + threadIdx.x; }
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * block_threads; }

}  // namespace lockstep::cuda
