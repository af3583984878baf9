#include <cmath>
#include <numeric>

#include "kernels/cuda_on_host.hpp"
#include "support/catch.hpp"
#include "tests/scenario.hpp"

using namespace lockstep::test;

namespace {

constexpr unsigned threads = 64;

/// Each block reverses its part.
template <bool Waits>
__global__ void reverse(float* values) {
  __shared__ float tile[threads];
  float* mine = values + (blockIdx.x * blockDim.x) + threadIdx.x;
  tile[threadIdx.x] = *mine;
  if (Waits) __syncthreads();
  *mine = tile[threads - 1 - threadIdx.x];
}

__global__ void sum_warps(float* values) {
  float sum = values[threadIdx.x];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xFFFFFFFFU, sum, distance);
  values[threadIdx.x] = sum;
}

__global__ void read_shared(float* values) {
  __shared__ float left_over;
  values[blockIdx.x] = left_over;
  left_over = 1;
}

__global__ void leave_before_barrier() {
  if (threadIdx.x != 40) __syncthreads();
}

__global__ void take_two_barriers() {
  if (threadIdx.x < 32) __syncthreads();
  if (threadIdx.x >= 32) __syncthreads();
}

__global__ void leave_before_shuffle() {
  if (threadIdx.x != 5) __shfl_xor_sync(0xFFFFFFFFU, 1.0F, 1);
}

__global__ void store(float* values, int index, float value) { values[index] = value; }

__global__ void copy_vector(float* to, const float* from) {
  *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
}

cudaLaunchConfig_t config(unsigned blocks, unsigned block_threads, cudaStream_t stream) {
  return {.gridDim = blocks, .blockDim = block_threads, .stream = stream};
}

template <typename Kernel, typename... Arguments>
void run(Kernel kernel, unsigned blocks, unsigned block_threads, Arguments... arguments) {
  const cudaLaunchConfig_t launch = config(blocks, block_threads, new_stream());
  must(cudaLaunchKernelEx(&launch, kernel, arguments...));
  must(cudaStreamSynchronize(launch.stream));
}

/// What a kernel makes of 0, 1, 2 and so on.
Numbers result_of(void (*kernel)(float*), unsigned blocks, unsigned block_threads, int seed = 0) {
  const auto scenario = [=] {
    std::vector<float> start(blocks * block_threads);
    std::iota(start.begin(), start.end(), 0);
    float* values = uploaded(start);
    run(kernel, blocks, block_threads, values);
    return downloaded(values, start.size(), new_stream());
  };
  return numbers_of(scenario, seeded(seed));
}

}  // namespace

TEST_CASE("a kernel is right with its barrier and wrong without, under every seed") {
  const int seed = GENERATE(range(0, 4));
  Numbers reversed;
  for (unsigned i = 0; i < 2 * threads; ++i) reversed.push_back(i ^ (threads - 1));
  CHECK(result_of(reverse<true>, 2, threads, seed) == reversed);
  CHECK(result_of(reverse<false>, 2, threads, seed) != reversed);
}

TEST_CASE("shuffles stay within their warp") {
  Numbers sums(32, 31 * 32 / 2.0);
  sums.resize(64, (32 + 63) * 32 / 2.0);
  CHECK(result_of(sum_warps, 1, threads) == sums);
}

TEST_CASE("shared memory is NaN at the start of every block") {
  const Numbers seen = result_of(read_shared, 2, 1);
  CHECK(std::isnan(seen.at(0)));
  CHECK(std::isnan(seen.at(1)));
}

TEST_CASE("threads that part ways at a barrier or a shuffle are caught") {
  CHECK_THAT(fault_of([] { run(leave_before_barrier, 1, threads); }), ContainsSubstring("thread 40 does not reach"));
  CHECK_THAT(fault_of([] { run(take_two_barriers, 1, threads); }), ContainsSubstring("thread 32 does not reach"));
  CHECK_THAT(fault_of([] { run(leave_before_shuffle, 1, threads); }), ContainsSubstring("reads lane 5"));
}

TEST_CASE("a launch needs blocks, and at most 1024 threads in each") {
  const auto status = [](unsigned blocks, unsigned block_threads) {
    return numbers_of([=] {
      const cudaLaunchConfig_t launch = config(blocks, block_threads, new_stream());
      return numbers(cudaLaunchKernelEx(&launch, leave_before_barrier));
    });
  };
  CHECK(status(1, 1024) == numbers(cudaSuccess));
  CHECK(status(1, 1025) == numbers(cudaErrorInvalidConfiguration));
  CHECK(status(0, 32) == numbers(cudaErrorInvalidConfiguration));
}

TEST_CASE("a write just outside an allocation is caught, on either side") {
  const int index = GENERATE(-1, 3, 63, 64, 1000);
  CHECK_THAT(fault_of([=] { run(store, 1, 1, on_device(3), index, 0.0F); }),
             ContainsSubstring("outside an allocation of 12 bytes"));
}

TEST_CASE("a kernel cannot be given pageable memory") {
  float value = 0;
  CHECK_THAT(fault_of([&] { run(store, 1, 1, &value, 0, 0.0F); }), ContainsSubstring("pageable"));
}

TEST_CASE("a vector load must be aligned") {
  const auto load_at = [](int offset) {
    return outcome_of([=] {
      run(copy_vector, 1, 1, on_device(4), on_device(8) + offset);
      return Numbers{};
    });
  };
  CHECK(load_at(4).exit_code == 0);
  CHECK(load_at(1).exit_code != 0);
  CHECK_THAT(load_at(1).complaints, ContainsSubstring("misaligned"));
}

TEST_CASE("a captured kernel keeps the arguments that it was given") {
  const auto scenario = [] {
    float* values = on_device(1);
    float argument = 1;
    const cudaLaunchConfig_t launch = config(1, 1, new_stream());
    cudaGraphExec_t graph =
        captured(launch.stream, [&] { must(cudaLaunchKernelEx(&launch, store, values, 0, argument)); });
    argument = 2;
    must(cudaGraphLaunch(graph, launch.stream));
    return downloaded(values, 1, launch.stream);
  };
  CHECK(numbers_of(scenario) == numbers(1));
}
