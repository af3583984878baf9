// The CUDA runtime: allocations and copies.

#include <cstring>

#include "gpu/gpu.hpp"

using namespace lockstep::standin;

namespace {

size_t free_bytes(const Gpu& gpu) { return gpu.settings.memory_bytes - gpu.memory.bytes_in(Space::device); }

cudaError_t allocate(Space space, void** start, size_t bytes) {
  const LockedGpu gpu;
  gpu->use_current_device();
  if (const cudaError_t error = gpu->forbid_in_capture("allocating memory")) return error;
  if (space == Space::device && bytes > free_bytes(*gpu)) return gpu->last_error = cudaErrorMemoryAllocation;
  *start = bytes == 0 ? nullptr : gpu->memory.allocate(space, bytes);
  ++gpu->report["allocations"];
  return cudaSuccess;
}

cudaError_t release(Space space, void* start) {
  if (start == nullptr) return cudaSuccess;
  LockedGpu gpu;
  if (const cudaError_t error = gpu->forbid_in_capture("freeing memory")) return error;
  // The real one "may" wait for the device. So it may hang behind a collective, and nothing may count on its waiting.
  if (gpu->settings.seed % 2 == 1) gpu.wait_for(gpu->scheduler.last_tasks());
  // A status would go unseen, since destructors make this call.
  if (!gpu->memory.release(space, start)) fault("memory is freed twice, or not by the call that fits its allocation");
  return cudaSuccess;
}

cudaMemcpyKind direction(Space to, Space from) {
  if (from == Space::device) return to == Space::device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return to == Space::device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

}  // namespace

cudaError_t cudaMalloc(void** start, size_t bytes) { return allocate(Space::device, start, bytes); }

cudaError_t cudaMallocHost(void** start, size_t bytes) { return allocate(Space::pinned, start, bytes); }

cudaError_t cudaFree(void* start) { return release(Space::device, start); }

cudaError_t cudaFreeHost(void* start) { return release(Space::pinned, start); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const LockedGpu gpu;
  gpu->use_current_device();
  *free = free_bytes(*gpu);
  *total = gpu->settings.memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  const LockedGpu gpu;
  if (bytes == 0) return cudaSuccess;
  const Space target = gpu->memory.locate(to, bytes, "a copy's target");
  const Space source = gpu->memory.locate(from, bytes, "a copy's source");
  if (kind != cudaMemcpyDefault && kind != direction(target, source)) fault("a copy's kind does not fit its pointers");
  if (overlap(to, bytes, from, bytes)) fault("a copy's source and target overlap");
  if (target == Space::pageable) fault("a copy to pageable memory would make the host wait");
  if (source == Space::pageable) {
    if (gpu->stream(stream).end.in_capture()) fault("a copy from pageable memory is captured");
    ++gpu->report["blocking_waits"];
  }
  if (source != Space::device && target == Space::device) gpu->report["bytes_to_device"] += bytes;
  return gpu->submit(stream, at_once("a copy", [=] { std::memcpy(to, from, bytes); }));
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const LockedGpu gpu;
  if (bytes == 0) return cudaSuccess;
  if (gpu->memory.locate(to, bytes, "a memset's target") == Space::pageable) {
    return gpu->fail(cudaErrorInvalidValue, "a memset's target is pageable memory");
  }
  return gpu->submit(stream, at_once("a memset", [=] { std::memset(to, value, bytes); }));
}
