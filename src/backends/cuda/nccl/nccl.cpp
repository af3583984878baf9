#include "backends/cuda/nccl/nccl.hpp"

#include <array>
#include <exception>
#include <future>
#include <thread>
#include <utility>

#include "lockstep/system/clock.hpp"

namespace lockstep::cuda {
namespace {

using namespace std::chrono_literals;

// ncclCommAbort stops the kernels at once, but then waits until every CUDA graph that captured one is destroyed. When
// the watchdog ends the process, that is never.
constexpr auto last_moment = 1s;
// By a destructor's time the graphs are gone, and the abort should finish: exit handlers would unload CUDA under it.
constexpr auto time_to_finish = 15s;

ncclUniqueId share_unique_id(World& world) {
  ncclUniqueId id{};
  world.together("starting NCCL", [&] {
    const ncclResult_t status = world.is_leader() ? ncclGetUniqueId(&id) : ncclSuccess;
    if (status == ncclSuccess) return;
    refuse("NCCL does not start: {}. {}\n  Set NCCL_SOCKET_IFNAME to a network interface that all ranks share.",
           ncclGetErrorString(status), ncclGetLastError(nullptr));
  });
  world.broadcast(std::as_writable_bytes(std::span(&id, 1)), "sharing NCCL's id");
  return id;
}

ncclResult_t state_of(ncclComm_t communicator) {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t status = ncclCommGetAsyncError(communicator, &state);
  return status == ncclSuccess ? state : status;
}

}  // namespace

bool poll_until(const std::function<bool()>& done, double seconds) {
  Stopwatch stopwatch;
  double waited_s = 0;
  while (!done()) {
    waited_s += stopwatch.lap(1);
    if (waited_s > seconds) return false;
    // A sleep would outlast a short step, and a long one has no need of the core.
    if (waited_s < 0.002) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(100us);
    }
  }
  return true;
}

Nccl::Nccl(World& world, double deadline_s)
    : world_(world),
      deadline_s_(deadline_s),
      abort_hook_(world.on_abort([this](const Error&) { abort(last_moment); })) {
  const ncclUniqueId id = share_unique_id(world);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;

  const Waiting waiting(world, "NCCL's set-up");
  std::unique_lock lock(mutex_);
  const ncclResult_t status = ncclCommInitRankConfig(&communicator_, world.size(), id, world.rank(), &config);
  lock.unlock();
  require_success(settle(status), "its set-up");
}

Nccl::~Nccl() {
  // After an error, other ranks may never come to finalise.
  if (std::uncaught_exceptions() > 0) {
    abort(time_to_finish);
    return;
  }
  const Waiting waiting(world_, "NCCL's shutdown");
  if (settle(call(ncclCommFinalize)) != ncclSuccess) {
    abort(time_to_finish);
    return;
  }
  const std::scoped_lock lock(mutex_);
  static_cast<void>(ncclCommDestroy(std::exchange(communicator_, nullptr)));
}

void Nccl::all_reduce(void* data, size_t count, ncclDataType_t type, cudaStream_t stream, std::string_view purpose) {
  const ncclResult_t status = call(
      [&](ncclComm_t communicator) { return ncclAllReduce(data, data, count, type, ncclSum, communicator, stream); });
  // The first all-reduce of a size connects to the other ranks, and so waits for them.
  const Waiting waiting(world_, purpose);
  require_success(settle(status), purpose);
}

void Nccl::send_to_self(void* to, const void* from, size_t bytes, cudaStream_t stream, std::string_view purpose) {
  const ncclResult_t status = call([&](ncclComm_t communicator) {
    // In this order. The group is ended even after a failure, or it would swallow this thread's later calls.
    const std::array results{ncclGroupStart(), ncclSend(from, bytes, ncclUint8, world_.rank(), communicator, stream),
                             ncclRecv(to, bytes, ncclUint8, world_.rank(), communicator, stream), ncclGroupEnd()};
    for (const ncclResult_t result : results) {
      if (result != ncclSuccess && result != ncclInProgress) return result;
    }
    return results.back();
  });
  const Waiting waiting(world_, purpose);
  require_success(settle(status), purpose);
}

void Nccl::check_health(std::string_view purpose) { require_success(call(state_of), purpose); }

ncclResult_t Nccl::call(const Call& function) {
  std::unique_lock lock(mutex_);
  if (communicator_ == nullptr) {
    lock.unlock();
    // The job is ending. The aborted kernels have left wrong sums behind, so this thread must not go on.
    world_.abort(Error(ExitCode::rank_lost, "NCCL was aborted"));
  }
  return function(communicator_);
}

// A non-blocking call goes on in a thread of NCCL's. Until that is done, nothing else may use its stream.
ncclResult_t Nccl::settle(ncclResult_t status) {
  if (status == ncclInProgress) poll_until([&] { return (status = call(state_of)) != ncclInProgress; }, deadline_s_);
  return status;
}

void Nccl::require_success(ncclResult_t status, std::string_view purpose) {
  if (status == ncclSuccess) return;
  const std::string cause = status == ncclInProgress
                                ? fmt::format("no answer for {:g} s", deadline_s_)
                                : fmt::format("{}. {}", ncclGetErrorString(status), ncclGetLastError(nullptr));
  world_.abort(
      Error(ExitCode::rank_lost,
            fmt::format("NCCL failed in {}: {}\n  Run again with NCCL_DEBUG=WARN to see why.", purpose, cause)));
}

// ncclCommAbort has no deadline, so it gets a thread.
void Nccl::abort(std::chrono::seconds patience) {
  const std::unique_lock lock(mutex_, 500ms);
  if (!lock.owns_lock() || communicator_ == nullptr) return;
  std::packaged_task task(
      [communicator = std::exchange(communicator_, nullptr)] { return ncclCommAbort(communicator); });
  const std::future<ncclResult_t> aborted = task.get_future();
  std::thread(std::move(task)).detach();
  aborted.wait_for(patience);
}

}  // namespace lockstep::cuda
