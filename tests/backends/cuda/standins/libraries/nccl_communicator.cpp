// NCCL: the life of a non-blocking communicator.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "libraries/nccl.hpp"
#include "lockstep/system/clock.hpp"

using namespace lockstep::standin;

namespace {

/// What a rank tells the others as it joins. Its GPU comes last.
Message greeting(const ncclUniqueId& id, uint8_t gpu) {
  const auto bytes = std::as_bytes(std::span(id.internal));
  Message message(bytes.begin(), bytes.end());
  message.push_back(std::byte{gpu});
  return message;
}

ncclResult_t compare_greetings(const std::vector<Message>& greetings) {
  for (size_t rank = 0; rank < greetings.size(); ++rank) {
    if (!std::equal(greetings[0].begin(), greetings[0].end() - 1, greetings[rank].begin())) {
      fault(fmt::format("ranks 0 and {} join with different ids, and would wait for each other for ever", rank));
    }
    for (size_t other = 0; other < rank; ++other) {
      if (greetings[other].back() != greetings[rank].back()) continue;
      return refuse(ncclInvalidUsage, fmt::format("ranks {} and {} are on one GPU", other, rank));
    }
  }
  return ncclSuccess;
}

}  // namespace

ncclResult_t Communicator::go_on_later(std::function<ncclResult_t(Gpu&)> rest) {
  unfinished_call = std::move(rest);
  asked = false;
  return state = ncclInProgress;
}

ncclResult_t Communicator::require_ready() const {
  if (state == ncclInProgress) return refuse(ncclInvalidArgument, "a communicator is used while a call is in progress");
  if (finalised) return refuse(ncclInvalidArgument, "a communicator is used after ncclCommFinalize");
  return state;
}

ncclResult_t Communicator::launch(Gpu& gpu, cudaStream_t stream, const Work& work) {
  const auto queue = [=](Gpu& device) {
    return device.submit(stream, work) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
  };
  // A call that is in progress has put nothing on its stream yet.
  const bool in_progress = !std::exchange(has_launched, true) || gpu.dice.below(2) == 0;
  return in_progress ? go_on_later(queue) : queue(gpu);
}

bool Communicator::start_work(const Settings& settings) {
  const uint64_t number = ++works_started;
  if (number == settings.failed_all_reduce) state = ncclRemoteError;
  return number != settings.stuck_all_reduce && number != settings.failed_all_reduce;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited or there was a network error" : "refused by the stand-in";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return ""; }

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  fmt::format_to(id->internal, "process {}", getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  if (config != nullptr && config->magic != initial.magic) {
    return refuse(ncclInvalidArgument, "a config must start as NCCL_CONFIG_INITIALIZER");
  }
  if (config == nullptr || config->blocking != 0) fault("a blocking communicator cannot be aborted safely");
  if (rank < 0 || rank >= ranks) return refuse(ncclInvalidArgument, "the rank is out of range");
  if (id.internal[0] == 0) fault("the id is not from ncclGetUniqueId");

  const LockedGpu gpu;
  gpu->use_current_device();
  auto& communicator = gpu->handles.create<Communicator>(handle);
  communicator.rank = rank;
  communicator.ranks = ranks;
  Peers& peers = communicator.peers.emplace(rank, ranks);
  peers.send(greeting(id, gpu->settings.gpus[current_device()]));
  return communicator.go_on_later([&peers](Gpu& /*gpu*/) {
    const auto greetings = peers.receive();
    return greetings ? compare_greetings(*greetings) : ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const LockedGpu gpu;
  Communicator& communicator = *gpu->handles.find<Communicator>(handle);
  if (communicator.state == ncclInProgress && std::exchange(communicator.asked, true)) {
    const ncclResult_t result = communicator.unfinished_call(*gpu);
    // Work that ran meanwhile may have failed.
    if (communicator.state == ncclInProgress) communicator.state = result;
    if (communicator.state != ncclInProgress) communicator.unfinished_call = nullptr;
  }
  *state = communicator.state;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  const LockedGpu gpu;
  Communicator& communicator = *gpu->handles.find<Communicator>(handle);
  if (const ncclResult_t result = communicator.require_ready()) return result;
  communicator.finalised = true;
  return communicator.go_on_later([&communicator, queued = gpu->scheduler.last_tasks()](Gpu& device) {
    device.scheduler.run_towards(queued);
    return all_done(queued) && !communicator.is_in_a_graph() ? ncclSuccess : ncclInProgress;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  LockedGpu gpu;
  Communicator& communicator = *gpu->handles.find<Communicator>(handle);
  if (communicator.state != ncclSuccess) fault("a communicator that is busy or has failed must be aborted");
  gpu.wait_for(gpu->scheduler.last_tasks());
  if (communicator.is_in_a_graph()) fault("ncclCommDestroy would wait for ever for a graph that holds a collective");
  communicator.peers->leave();
  gpu->handles.destroy<Communicator>(handle);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  LockedGpu gpu;
  const std::shared_ptr communicator = gpu->handles.find<Communicator>(handle);
  complain("ncclCommAbort was called");
  for (const lockstep::Stopwatch lag; lag.seconds() < gpu->settings.abort_lag_s;) gpu.rest();
  communicator->aborted = true;
  communicator->unfinished_call = nullptr;
  // As the real one does, it frees the device first, but returns only when no graph holds a collective.
  const lockstep::Stopwatch aborting;
  while (communicator->is_in_a_graph() || aborting.seconds() < gpu->settings.abort_s) gpu.rest();
  gpu->handles.destroy<Communicator>(handle);
  return ncclSuccess;
}
