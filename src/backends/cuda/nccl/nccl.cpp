#include "backends/cuda/nccl/nccl.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <future>
#include <thread>
#include <utility>

#include "backends/cuda/memory.hpp"
#include "lockstep/system/clock.hpp"

namespace lockstep::cuda {
namespace {

using namespace std::chrono_literals;

// ncclCommAbort stops the kernels at once, but then waits until every CUDA graph that captured one is destroyed. When
// the watchdog ends the process, that is never.
constexpr auto last_moment = 1s;
// By a destructor's time the graphs are gone, and the abort should finish: exit handlers would unload CUDA under it.
constexpr auto time_to_finish = 15s;

// The communicator's first rank makes its id.
ncclUniqueId agree_on_id(World& world, NcclScope scope) {
  const std::vector<Member>& members = world.members();
  const auto first_on_host = std::ranges::find(members, members[world.rank()].host_index, &Member::host_index);
  const auto maker = scope == NcclScope::job ? 0 : first_on_host - members.begin();
  ncclUniqueId id{};
  world.together("starting NCCL", [&] {
    const ncclResult_t status = world.rank() == maker ? ncclGetUniqueId(&id) : ncclSuccess;
    if (status == ncclSuccess) return;
    refuse("NCCL does not start: {}. {}\n  Set NCCL_SOCKET_IFNAME to a network interface that all ranks share.",
           ncclGetErrorString(status), ncclGetLastError(nullptr));
  });
  const std::vector<std::string> ids = world.all_gather({id.internal, sizeof id.internal}, "sharing NCCL's id");
  std::memcpy(id.internal, ids[maker].data(), sizeof id.internal);
  return id;
}

bool has_failed(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

ncclResult_t state_of(ncclComm_t communicator) {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t status = ncclCommGetAsyncError(communicator, &state);
  return status == ncclSuccess ? state : status;
}

}  // namespace

size_t bytes_of(ncclDataType_t type) {
  if (type == ncclBfloat16) return 2;
  return type == ncclFloat32 ? 4 : 8;
}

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

Nccl::Nccl(World& world, NcclScope scope, double deadline_s)
    : world_(world),
      scope_(scope),
      deadline_s_(deadline_s),
      severed_(allocate_pinned(sizeof(double))),
      abort_hook_(world.on_abort([this](const Error&) { abort(last_moment); })) {
  const ncclUniqueId id = agree_on_id(world, scope);
  const int ranks = scope == NcclScope::job ? world.size() : world.host_size();
  const int rank = scope == NcclScope::job ? world.rank() : world.host_rank();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;

  const Waiting waiting(world, "NCCL's set-up");
  std::unique_lock lock(mutex_);
  const ncclResult_t status = ncclCommInitRankConfig(&communicator_, ranks, id, rank, &config);
  lock.unlock();
  require_success(settle(status), "its set-up");
  if (scope == NcclScope::host || world.host_count() == 1) return;
  // CUDA queues only so many launches. Behind an all-reduce that never ends, the next one blocks the calling thread.
  lookout_ = std::jthread([this](const std::stop_token& token) {
    while (!token.stop_requested() && !sever_if_lost()) std::this_thread::sleep_for(50ms);
  });
}

Nccl::~Nccl() {
  lookout_ = {};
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

template <typename ShardCall>
void Nccl::call_for_each(std::span<const OwnedRange> shards, std::string_view purpose, const ShardCall& shard_call) {
  constexpr size_t largest_group = 256;  // NCCL's queues of work are bounded.
  while (!shards.empty()) {
    const std::span group = shards.first(std::min(shards.size(), largest_group));
    shards = shards.subspan(group.size());
    const auto call_group = [&](ncclComm_t communicator) {
      ncclResult_t result = ncclGroupStart();
      for (const OwnedRange& shard : group) {
        if (shard.count > 0 && !has_failed(result)) result = shard_call(shard, communicator);
      }
      // The group is ended even after a failure, or it would swallow this thread's later calls.
      const ncclResult_t ending = ncclGroupEnd();
      return has_failed(result) ? result : ending;
    };
    const ncclResult_t status = call(std::cref(call_group));
    const Waiting waiting(world_, purpose);
    require_success(settle(status), purpose);
  }
}

void Nccl::reduce_scatter(void* data, std::span<const OwnedRange> shards, ncclDataType_t type, cudaStream_t stream,
                          std::string_view purpose) {
  call_for_each(shards, purpose, [&](const OwnedRange& shard, ncclComm_t communicator) {
    std::byte* values = static_cast<std::byte*>(data) + (shard.first * bytes_of(type));
    return ncclReduce(values, values, shard.count, type, ncclSum, shard.owner, communicator, stream);
  });
}

void Nccl::all_gather(void* data, std::span<const OwnedRange> shards, ncclDataType_t type, cudaStream_t stream,
                      std::string_view purpose) {
  call_for_each(shards, purpose, [&](const OwnedRange& shard, ncclComm_t communicator) {
    std::byte* values = static_cast<std::byte*>(data) + (shard.first * bytes_of(type));
    return ncclBroadcast(values, values, shard.count, type, shard.owner, communicator, stream);
  });
}

void Nccl::send_to_self(void* to, const void* from, size_t bytes, cudaStream_t stream, std::string_view purpose) {
  const ncclResult_t status = call([&](ncclComm_t communicator) {
    // In this order. The group is ended even after a failure, or it would swallow this thread's later calls.
    const std::array results{ncclGroupStart(), ncclSend(from, bytes, ncclUint8, world_.rank(), communicator, stream),
                             ncclRecv(to, bytes, ncclUint8, world_.rank(), communicator, stream), ncclGroupEnd()};
    for (const ncclResult_t result : results) {
      if (has_failed(result)) return result;
    }
    return results.back();
  });
  const Waiting waiting(world_, purpose);
  require_success(settle(status), purpose);
}

void Nccl::check_health(std::string_view purpose) {
  if (!sever_if_lost()) require_success(call(state_of), purpose);
}

ncclResult_t Nccl::call(const Call& function) {
  std::unique_lock lock(mutex_);
  if (is_severed_) return ncclSuccess;
  if (communicator_ == nullptr) {
    lock.unlock();
    // The job is ending. The aborted kernels have left wrong sums behind, so this thread must not go on.
    world_.abort(Error(ExitCode::rank_lost, "NCCL was aborted"));
  }
  return function(communicator_);
}

// A non-blocking call goes on in a thread of NCCL's. Until that is done, nothing else may use its stream.
ncclResult_t Nccl::settle(ncclResult_t status) {
  const auto is_settled = [&] {
    status = sever_if_lost() ? ncclSuccess : call(state_of);
    return status != ncclInProgress;
  };
  if (status == ncclInProgress) poll_until(is_settled, deadline_s_);
  return status;
}

void Nccl::require_success(ncclResult_t status, std::string_view purpose) {
  if (status == ncclSuccess) return;
  const std::string cause = status == ncclInProgress
                                ? fmt::format("no answer for {:g} s", deadline_s_)
                                : fmt::format("{}. {}", ncclGetErrorString(status), ncclGetLastError(nullptr));
  const Error error(ExitCode::rank_lost,
                    fmt::format("NCCL failed in {}: {}\n  Run again with NCCL_DEBUG=WARN to see why.", purpose, cause));
  if (scope_ == NcclScope::host) world_.abort(error);
  world_.report_broken_link(error);
  sever_if_lost();
}

// The abort lets the stream run on with wrong sums, so the flag comes first.
bool Nccl::sever_if_lost() {
  if (scope_ == NcclScope::host || !world_.has_lost_peers()) return false;
  std::atomic_ref(*reinterpret_cast<double*>(severed_->data())) = 1;
  is_severed_ = true;
  abort(0s);
  return true;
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
