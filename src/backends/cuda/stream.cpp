#include "backends/cuda/stream.hpp"

namespace lockstep::cuda {
namespace {

using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;

class CudaGraph final : public Recording {
 public:
  explicit CudaGraph(const OwnedGraph& graph) {
    cudaGraphExec_t executable = nullptr;
    // Without the flag, the all-reduces would lose their stream's priority.
    check(cudaGraphInstantiateWithFlags(&executable, graph.get(), cudaGraphInstantiateFlagUseNodePriority),
          "instantiate the step's graph");
    executable_.reset(executable);
  }

  void replay(Stream& stream) const override {
    check(cudaGraphLaunch(executable_.get(), handle_of(stream)), "launch the step's graph");
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

void abandon_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) OwnedGraph(graph).reset();
  clear_last_error();
}

}  // namespace

CudaEvent::CudaEvent() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  handle_.reset(event);
}

bool CudaEvent::has_passed() const {
  const cudaError_t status = cudaEventQuery(handle());
  if (status == cudaErrorNotReady) {
    clear_last_error();
    return false;
  }
  check(status, "finish the queued work");
  return true;
}

CudaStream::CudaStream(Priority priority) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "tell its streams' priorities");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority == Priority::high ? highest : lowest),
        "create a stream");
  handle_.reset(stream);
}

void CudaStream::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle()), "copy memory");
}

void CudaStream::zero(void* to, size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(to, 0, bytes, handle()), "clear memory");
}

void CudaStream::record(Event& event) {
  check(cudaEventRecord(static_cast<CudaEvent&>(event).handle(), handle()), "record an event");
}

void CudaStream::wait(const Event& event) {
  check(cudaStreamWaitEvent(handle(), static_cast<const CudaEvent&>(event).handle(), 0), "wait for an event");
}

std::unique_ptr<Recording> CudaStream::capture(const std::function<void()>& queue_work) {
  // The global mode would also forbid NCCL's own threads their calls.
  check(cudaStreamBeginCapture(handle(), cudaStreamCaptureModeThreadLocal), "begin to capture the step");
  try {
    queue_work();
  } catch (...) {
    abandon_capture(handle());
    throw;
  }
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(handle(), &graph), "capture the step (\"train.cuda_graph\": false does without)");
  return std::make_unique<CudaGraph>(OwnedGraph(graph));
}

}  // namespace lockstep::cuda
