#pragma once

// A team is the threads that work on one item together: a warp for a small item, and a block for a large one. They
// combine their results in a fixed order, without atomics, so the same inputs always give the same bits.

#include <cstring>

#include "backends/cuda/common/launch.cuh"

namespace lockstep::cuda {

struct Sum {
  template <typename T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

/// Two sums that are taken together.
template <typename T>
struct Pair {
  T first;
  T second;

  __device__ Pair operator+(const Pair& other) const { return {first + other.first, second + other.second}; }
};

/// The value of the lane whose number differs from this one's by the bits of `mask`.
template <typename T>
__device__ T shuffle(T value, int mask) {
  constexpr size_t word_bytes = 4;
  static_assert(sizeof(T) % word_bytes == 0);
  uint32_t words[sizeof(T) / word_bytes];
  memcpy(words, &value, sizeof(T));
  for (uint32_t& word : words) word = __shfl_xor_sync(0xFFFFFFFFU, word, mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <int Threads>
struct Team {
  static constexpr int threads = Threads;

  /// This thread's number within its team.
  __device__ static int member() { return static_cast<int>(threadIdx.x % Threads); }
  /// This team's number within the grid, and the count of teams.
  __device__ static int64_t index() { return grid_thread() / Threads; }
  __device__ static int64_t count() { return grid_threads() / Threads; }

  /// Every member must call it, and so must their whole warp. All get the result. `combine` must be commutative.
  template <typename T, typename Combine>
  __device__ static T reduce(T value, Combine combine) {
    constexpr int lanes = Threads < warp_threads ? Threads : warp_threads;
    for (int mask = lanes / 2; mask > 0; mask /= 2) value = combine(value, shuffle(value, mask));
    if constexpr (Threads == block_threads) {
      __shared__ T of_warp[block_warps];
      if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = value;
      __syncthreads();
      value = of_warp[0];
      for (int warp = 1; warp < block_warps; ++warp) value = combine(value, of_warp[warp]);
      // The next reduction writes to the same memory.
      __syncthreads();
    }
    return value;
  }
};

using Warp = Team<warp_threads>;
using Block = Team<block_threads>;

/// Calls `start(team, blocks)` with the team that suits items of `item_size` values, and a grid for `items` of them.
template <typename Start>
void with_team(int64_t items, int64_t item_size, Start start) {
  constexpr int64_t most_for_a_warp = 1024;
  if (item_size <= most_for_a_warp) {
    start(Warp(), blocks_for(items * Warp::threads));
  } else {
    start(Block(), blocks_for(items * Block::threads));
  }
}

}  // namespace lockstep::cuda
