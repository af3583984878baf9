// The CUDA runtime: streams and events.

#include <utility>

#include "gpu/gpu.hpp"

using namespace lockstep::standin;

namespace {

template <typename Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

cudaError_t refuse_captured_event(Gpu& gpu) {
  return gpu.spoil_capture(cudaErrorCapturedEvent, "an event that was recorded in a capture is used outside it");
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least != nullptr) *least = 0;
  if (greatest != nullptr) *greatest = -5;
  return cudaSuccess;
}

// A priority is a hint, which promises no order.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  require_modelled(flags == cudaStreamNonBlocking, "a stream that synchronises with the default stream");
  const LockedGpu gpu;
  gpu->use_current_device();
  gpu->handles.create<Stream>(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  LockedGpu()->handles.destroy<Stream>(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  LockedGpu gpu;
  if (const cudaError_t error = gpu->forbid_in_capture("cudaStreamSynchronize")) return error;
  gpu.wait_for(Tasks(gpu->stream(stream).end.tasks));
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  require_modelled(flags == cudaEventWaitDefault, "an external event");
  const LockedGpu gpu;
  Point& end = gpu->stream(stream).end;
  const Point& point = gpu->handles.find<Event>(event)->point;
  if (point.in_capture()) {
    if (!end.in_capture()) end = {.tasks = end.tasks, .capture = point.capture};
    append(end.nodes, point.nodes);
    return cudaSuccess;
  }
  if (point.capture) return refuse_captured_event(*gpu);
  if (end.in_capture()) {
    return gpu->spoil_capture(cudaErrorStreamCaptureIsolation, "a capture waits for an event from outside it");
  }
  append(end.tasks, point.tasks);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  require_modelled(flags == cudaEventDisableTiming, "an event that does more than order work");
  const LockedGpu gpu;
  gpu->use_current_device();
  gpu->handles.create<Event>(event);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  LockedGpu()->handles.destroy<Event>(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const LockedGpu gpu;
  const Point& end = gpu->stream(stream).end;
  *gpu->handles.find<Event>(event) = {.point = end.in_capture() ? end : Point{.tasks = end.tasks}};
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const LockedGpu gpu;
  Event& state = *gpu->handles.find<Event>(event);
  if (state.point.capture) return refuse_captured_event(*gpu);
  if (const cudaError_t error = gpu->forbid_in_capture("cudaEventQuery")) return error;
  // The first look finds the device no further on, so a host that looks just once sees stale memory.
  if (std::exchange(state.queried, true)) gpu->scheduler.run_towards(state.point.tasks);
  return all_done(state.point.tasks) ? cudaSuccess : cudaErrorNotReady;
}
