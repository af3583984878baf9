#pragma once

#include <nccl.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep::cuda {

/// Calls `done` until it holds, or for `seconds`, and says whether it came to hold.
bool poll_until(const std::function<bool()>& done, double seconds);

size_t bytes_of(ncclDataType_t type);

/// Which ranks a communicator joins: all of them, or those of one host.
enum class NcclScope { job, host };

/// A non-blocking NCCL communicator. When it fails or is late, it ends the job with exit 4, and
/// whatever ends the job aborts it first, so that no kernel is left spinning on the GPU.
///
/// When the job's survivors are to save, the job's communicator is aborted sooner. Its calls then do nothing.
class Nccl {
 public:
  /// Collective, over the whole job.
  Nccl(World& world, NcclScope scope, double deadline_s);
  ~Nccl();

  /// Sums in place. On return the work is on the stream.
  void all_reduce(void* data, size_t count, ncclDataType_t type, cudaStream_t stream, std::string_view purpose);
  /// Sums each shard on its owner alone. ncclReduceScatter takes only equal shards, so this is a group of ncclReduce.
  void reduce_scatter(void* data, std::span<const OwnedRange> shards, ncclDataType_t type, cudaStream_t stream,
                      std::string_view purpose);
  /// Copies each shard from its owner to all, likewise as a group of ncclBroadcast.
  void all_gather(void* data, std::span<const OwnedRange> shards, ncclDataType_t type, cudaStream_t stream,
                  std::string_view purpose);
  /// Sends bytes from this rank to itself. On return the work is on the stream.
  void send_to_self(void* to, const void* from, size_t bytes, cudaStream_t stream, std::string_view purpose);
  /// Ends the job if a collective has failed.
  void check_health(std::string_view purpose);
  /// Page-locked, and not 0 from before the abort for a lost host. Work that reads 0 there follows whole sums.
  const void* severed_flag() const { return severed_->data(); }

 private:
  using Call = std::function<ncclResult_t(ncclComm_t)>;

  template <typename ShardCall>
  void call_for_each(std::span<const OwnedRange> shards, std::string_view purpose, const ShardCall& shard_call);
  ncclResult_t call(const Call& function);
  ncclResult_t settle(ncclResult_t status);
  void require_success(ncclResult_t status, std::string_view purpose);
  /// Returns whether it is severed.
  bool sever_if_lost();
  void abort(std::chrono::seconds patience);

  World& world_;
  NcclScope scope_;
  double deadline_s_;
  std::unique_ptr<Buffer> severed_;  ///< One double.
  std::atomic<bool> is_severed_ = false;
  std::timed_mutex mutex_;  ///< Guards `communicator_`, which other threads may abort.
  ncclComm_t communicator_ = nullptr;
  std::shared_ptr<void> abort_hook_;
  std::jthread lookout_;
};

}  // namespace lockstep::cuda
