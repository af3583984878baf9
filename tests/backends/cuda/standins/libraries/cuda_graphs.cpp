// The CUDA runtime: stream capture and graphs.

#include <algorithm>
#include <utility>

#include "gpu/gpu.hpp"

using namespace lockstep::standin;

namespace {

struct ExecutableGraph {
  static constexpr const char* kind = "executable graph";

  Graph graph;
  Tasks last_launch;
};

bool all_lead_to(const Graph& graph, const std::vector<size_t>& last_nodes) {
  std::vector<bool> followed(graph.nodes.size());
  for (const size_t index : last_nodes) followed[index] = true;
  for (const Graph::Node& node : graph.nodes) {
    for (const size_t index : node.after) followed[index] = true;
  }
  return std::ranges::count(followed, false) == 0;
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  require_modelled(mode != cudaStreamCaptureModeRelaxed, "a relaxed capture");
  const LockedGpu gpu;
  Point& end = gpu->stream(stream).end;
  if (end.in_capture()) return gpu->fail(cudaErrorIllegalState, "the stream is in a capture already");
  require_modelled(!gpu->capture, "a second capture beside the first");
  gpu->capture = std::make_shared<Capture>(Capture{.origin = stream});
  end = {.tasks = end.tasks, .capture = gpu->capture};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const LockedGpu gpu;
  *graph = nullptr;
  const Point& end = gpu->stream(stream).end;
  if (!end.in_capture()) return gpu->fail(cudaErrorIllegalState, "the stream is not in a capture");
  if (gpu->capture->origin != stream) {
    return gpu->spoil_capture(cudaErrorStreamCaptureUnmatched, "a capture must end on the stream where it began");
  }
  const std::shared_ptr<Capture> capture = std::exchange(gpu->capture, nullptr);
  capture->ended = true;
  Graph captured = std::move(capture->graph);
  if (capture->invalidated) return gpu->fail(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture");
  if (!all_lead_to(captured, end.nodes)) {
    return gpu->fail(cudaErrorStreamCaptureUnjoined, "a capture forks to a stream that does not join it again");
  }
  gpu->handles.create<Graph>(graph) = std::move(captured);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  LockedGpu()->handles.destroy<Graph>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  // Priorities are hints, which promise no order.
  require_modelled(flags == 0 || flags == cudaGraphInstantiateFlagUseNodePriority, "this flag of a graph");
  const LockedGpu gpu;
  gpu->handles.create<ExecutableGraph>(executable).graph = *gpu->handles.find<Graph>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  LockedGpu()->handles.destroy<ExecutableGraph>(executable);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const LockedGpu gpu;
  Point& end = gpu->stream(stream).end;
  require_modelled(!end.in_capture(), "a graph within a graph");
  ExecutableGraph& state = *gpu->handles.find<ExecutableGraph>(executable);

  end.tasks.insert(end.tasks.end(), state.last_launch.begin(), state.last_launch.end());
  const std::shared_ptr<RunSetup> start = gpu->scheduler.add({.name = "a graph's start"}, end.tasks);
  Tasks tasks;
  for (const Graph::Node& node : state.graph.nodes) {
    Tasks after{start};
    for (const size_t index : node.after) after.push_back(tasks[index]);
    tasks.push_back(gpu->scheduler.add(node.work, after));
  }
  tasks.push_back(start);
  end.tasks = state.last_launch = {gpu->scheduler.add({.name = "a graph's end"}, tasks)};
  ++gpu->report["graph_launches"];
  return cudaSuccess;
}
