#include <cmath>
#include <cstdlib>
#include <thread>

#include "support/catch.hpp"
#include "tests/scenario.hpp"

using namespace lockstep::test;

TEST_CASE("fresh device memory is NaN") {
  CHECK(std::isnan(numbers_of([] { return downloaded(on_device(1), 1, new_stream()); }).at(0)));
}

TEST_CASE("the host cannot touch device memory") {
  CHECK_THAT(fault_of([] { *uploaded({1}) = 2; }), ContainsSubstring("the host touched device memory"));
}

TEST_CASE("a copy must lie within its allocations, and need no wait") {
  CHECK_THAT(fault_of([] { copy(on_device(4) + 1, pinned({1, 2, 3, 4}), 4, new_stream()); }),
             ContainsSubstring("target is 16 bytes at offset 4 of an allocation of 16"));
  CHECK_THAT(fault_of([] { copy(std::vector<float>(1).data(), on_device(1), 1, new_stream()); }),
             ContainsSubstring("pageable"));
  CHECK_THAT(fault_of([] { cudaMemcpyAsync(on_device(1), pinned({1}), 4, cudaMemcpyDeviceToHost, new_stream()); }),
             ContainsSubstring("kind"));
  CHECK_THAT(fault_of([] {
               float* values = on_device(3);
               copy(values, values + 1, 2, new_stream());
             }),
             ContainsSubstring("overlap"));
}

TEST_CASE("memory and handles cannot be used once they are freed") {
  const auto freed = [] {
    float* values = on_device(1);
    must(cudaFree(values));
    return values;
  };
  CHECK_THAT(fault_of([&] { copy(freed(), pinned({1}), 1, new_stream()); }), ContainsSubstring("was freed"));
  CHECK_THAT(fault_of([&] { cudaFree(freed()); }), ContainsSubstring("freed twice"));
  CHECK_THAT(fault_of([] { cudaFree(pinned({1})); }), ContainsSubstring("not by the call that fits"));
  CHECK_THAT(fault_of([] {
               cudaEvent_t event = new_event();
               must(cudaEventDestroy(event));
               cudaEventQuery(event);
             }),
             ContainsSubstring("event was destroyed"));
}

TEST_CASE("freeing memory waits for the work that uses it under one seed, and not under another") {
  const auto free_early = [] {
    float* values = on_device(1);
    cudaStream_t stream = new_stream();
    must(cudaMemsetAsync(values, 0, sizeof(float), stream));
    must(cudaFree(values));
    return numbers(cudaStreamSynchronize(stream));
  };
  CHECK_THAT(outcome_of(free_early, seeded(0)).complaints, ContainsSubstring("touched memory that was freed"));
  CHECK(numbers_of(free_early, seeded(1)) == numbers(cudaSuccess));
}

TEST_CASE("what is not freed by the end of the process is a leak") {
  CHECK_THAT(fault_of([] {
               new_stream();
               on_device(3);
               std::exit(0);
             }),
             ContainsSubstring("leaked: stream, 12 bytes"));
}

TEST_CASE("memory runs out where the environment says") {
  const auto scenario = [] {
    on_device(100);
    size_t free = 0;
    size_t total = 0;
    void* more = nullptr;
    must(cudaMemGetInfo(&free, &total));
    return numbers(free, total, cudaMalloc(&more, 601));
  };
  CHECK(numbers_of(scenario, {{"STANDIN_MEMORY", "1000"}}) == numbers(600, 1000, cudaErrorMemoryAllocation));
}

TEST_CASE("CUDA_VISIBLE_DEVICES picks and orders the GPUs, up to its first invalid entry") {
  const auto uuids = [] {
    int count = 0;
    must(cudaGetDeviceCount(&count));
    Numbers bytes;
    for (int device = 0; device < count; ++device) {
      cudaDeviceProp properties{};
      must(cudaGetDeviceProperties(&properties, device));
      bytes.push_back(properties.uuid.bytes[0]);
    }
    return bytes;
  };
  CHECK(numbers_of(uuids, {{"STANDIN_GPUS", "7,8,9"}}) == numbers(7, 8, 9));
  CHECK(numbers_of(uuids, {{"STANDIN_GPUS", "7,8,9"}, {"CUDA_VISIBLE_DEVICES", "2,0,-1,1"}}) == numbers(9, 7));
}

TEST_CASE("without a driver or a GPU, the count of devices is left unwritten") {
  const auto count = [] {
    int devices = -7;
    const cudaError_t error = cudaGetDeviceCount(&devices);
    return numbers(error, devices);
  };
  CHECK(numbers_of(count, {{"STANDIN_DRIVER", "0"}}) == numbers(35, -7));
  CHECK(numbers_of(count, {{"CUDA_VISIBLE_DEVICES", ""}}) == numbers(100, -7));
}

TEST_CASE("a thread that never chose the process's GPU is caught on GPU 0") {
  CHECK_THAT(fault_of([] {
               must(cudaSetDevice(1));
               std::thread([] { on_device(1); }).join();
             }),
             ContainsSubstring("uses GPU 1 takes memory on GPU 0"));
}
