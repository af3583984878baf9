// A bitonic network. Runs of `span` keys are merged by exchanges across gaps of span / 2, span / 4, and so on down to
// 1. All those that stay within a block's tile take one launch, in shared memory.

#include "backends/cuda/common/launch.cuh"
#include "backends/cuda/common/sort.hpp"

namespace lockstep::cuda {
namespace {

constexpr int64_t most_for_a_block = 2048;

// Orders pair number `pair` of `keys`, which start at place `origin` of the whole. Each run of `length` ascends in the
// end.
__device__ void exchange(uint64_t* keys, int64_t origin, int64_t length, int64_t pair, int64_t span, int64_t gap) {
  const int64_t low = (2 * pair) - (pair & (gap - 1));
  const uint64_t first = keys[low];
  const uint64_t second = keys[low + gap];
  const bool ascending = ((origin + low) & (length - 1) & span) == 0;
  if ((first > second) != ascending) return;
  keys[low] = second;
  keys[low + gap] = first;
}

__global__ void exchange_far(uint64_t* keys, int64_t count, int64_t length, int64_t span, int64_t gap) {
  for (int64_t pair = grid_thread(); pair < count / 2; pair += grid_threads()) {
    exchange(keys, 0, length, pair, span, gap);
  }
}

__global__ void exchange_near(uint64_t* keys, int64_t count, int64_t length, int64_t first_span, int64_t last_span) {
  __shared__ uint64_t mine[most_for_a_block];
  const int64_t origin = blockIdx.x * most_for_a_block;
  const int64_t tile = count - origin < most_for_a_block ? count - origin : most_for_a_block;
  for (int64_t i = threadIdx.x; i < tile; i += block_threads) mine[i] = keys[origin + i];
  __syncthreads();
  for (int64_t span = first_span; span <= last_span; span *= 2) {
    for (int64_t gap = std::min(span, tile) / 2; gap > 0; gap /= 2) {
      for (int64_t pair = threadIdx.x; pair < tile / 2; pair += block_threads) {
        exchange(mine, origin, length, pair, span, gap);
      }
      __syncthreads();
    }
  }
  for (int64_t i = threadIdx.x; i < tile; i += block_threads) keys[origin + i] = mine[i];
}

}  // namespace

void sort_keys(cudaStream_t stream, uint64_t* keys, int64_t length, int64_t runs) {
  const int64_t count = length * runs;
  const int64_t tiles = divide_up(count, most_for_a_block);
  launch(exchange_near, tiles, stream, keys, count, length, 2, std::min(length, most_for_a_block));
  for (int64_t span = 2 * most_for_a_block; span <= length; span *= 2) {
    for (int64_t gap = span / 2; gap >= most_for_a_block; gap /= 2) {
      launch(exchange_far, blocks_for(count / 2), stream, keys, count, length, span, gap);
    }
    launch(exchange_near, tiles, stream, keys, count, length, span, span);
  }
}

}  // namespace lockstep::cuda
