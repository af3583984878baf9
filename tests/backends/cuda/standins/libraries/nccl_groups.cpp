// NCCL: groups, which hold either collectives, or a rank's send to itself with its receive. Unlike an all-reduce, a
// send is a kernel even on one rank.

#include <cstring>
#include <utility>
#include <vector>

#include "libraries/nccl.hpp"

using namespace lockstep::standin;

namespace {

struct Half {
  void* data;
  size_t bytes;
  ncclComm_t communicator;
  cudaStream_t stream;
};

struct GroupedCollective {
  Work work;
  ncclComm_t communicator;
  cudaStream_t stream;
};

struct Group {
  std::vector<GroupedCollective> collectives;
  std::optional<Half> send;
  std::optional<Half> receive;
};

std::optional<Group>& open_group() {
  thread_local std::optional<Group> group;
  return group;
}

ncclResult_t add_to_group(std::optional<Half> Group::* side, const Half& half, ncclDataType_t type, int peer) {
  const LockedGpu gpu;
  const Communicator& communicator = *gpu->handles.find<Communicator>(half.communicator);
  if (const ncclResult_t result = communicator.require_ready()) return result;
  require_modelled(type == ncclUint8 && peer == communicator.rank, "a send other than of bytes to oneself");
  std::optional<Group>& group = open_group();
  if (!group) return refuse(ncclInvalidUsage, "a send to oneself must share a group with its receive");
  require_modelled(!(*group.*side), "a group of several sends");
  gpu->memory.require_on_device(half.data, half.bytes, 1, "the buffer of a send or a receive");
  *group.*side = half;
  return ncclSuccess;
}

struct SendToSelf {
  bool operator()() {
    if (communicator->aborted) return true;
    if (!std::exchange(started, true)) {
      std::memset(target, poison, bytes);
      ends = communicator->start_work(gpu->settings);
      return false;  // Other streams get a turn while it is under way.
    }
    if (ends) std::memcpy(target, source, bytes);
    return ends;
  }

  Gpu* gpu;
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<void> graph_token;
  const void* source;
  void* target;
  size_t bytes;
  bool started = false;
  bool ends = false;
};

ncclResult_t launch_together(const std::vector<GroupedCollective>& collectives) {
  const GroupedCollective& first = collectives.front();
  for (const GroupedCollective& other : collectives) {
    require_modelled(other.communicator == first.communicator && other.stream == first.stream,
                     "a group of several communicators or streams");
  }
  // Last to first, since NCCL promises no order within a group.
  const auto attempt = [rest = collectives]() mutable {
    if (rest.back().work.attempt()) rest.pop_back();
    return rest.empty();
  };
  const LockedGpu gpu;
  return gpu->handles.find<Communicator>(first.communicator)
      ->launch(*gpu, first.stream, {.name = "a group of collectives", .attempt = attempt});
}

}  // namespace

ncclResult_t lockstep::standin::launch_or_add_to_group(Gpu& gpu, ncclComm_t handle, cudaStream_t stream,
                                                       const Work& work) {
  std::optional<Group>& group = open_group();
  if (!group) return gpu.handles.find<Communicator>(handle)->launch(gpu, stream, work);
  group->collectives.push_back({.work = work, .communicator = handle, .stream = stream});
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  require_modelled(!open_group(), "a group within a group");
  open_group().emplace();
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* source, size_t count, ncclDataType_t type, int peer, ncclComm_t handle,
                      cudaStream_t stream) {
  return add_to_group(&Group::send, {const_cast<void*>(source), count, handle, stream}, type, peer);
}

ncclResult_t ncclRecv(void* target, size_t count, ncclDataType_t type, int peer, ncclComm_t handle,
                      cudaStream_t stream) {
  return add_to_group(&Group::receive, {target, count, handle, stream}, type, peer);
}

ncclResult_t ncclGroupEnd() {
  const std::optional<Group> group = std::exchange(open_group(), std::nullopt);
  if (!group) return refuse(ncclInvalidUsage, "no group was started");
  if (!group->send && !group->receive) {
    return group->collectives.empty() ? ncclSuccess : launch_together(group->collectives);
  }
  require_modelled(group->collectives.empty(), "a group of both sends and collectives");
  if (!group->send || !group->receive) return refuse(ncclInvalidUsage, "a send to oneself lacks its other half");
  const Half& send = *group->send;
  const Half& receive = *group->receive;
  require_modelled(send.communicator == receive.communicator && send.stream == receive.stream,
                   "a group of several communicators or streams");
  if (send.bytes != receive.bytes) fault("a send and its receive differ in size");
  require_modelled(!overlap(send.data, send.bytes, receive.data, receive.bytes), "a send onto its own source");

  const LockedGpu gpu;
  const std::shared_ptr communicator = gpu->handles.find<Communicator>(send.communicator);
  const bool captured = gpu->stream(send.stream).end.in_capture();
  if (captured && gpu->settings.nccl_misses_graphs) return ncclSuccess;
  ++communicator->calls;
  const SendToSelf work{.gpu = &*gpu,
                        .communicator = communicator,
                        .graph_token = captured ? communicator->graph_token : nullptr,
                        .source = send.data,
                        .target = receive.data,
                        .bytes = send.bytes};
  return communicator->launch(*gpu, send.stream, {.name = "a send to oneself", .attempt = work});
}
