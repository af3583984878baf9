#pragma once

#include <nccl.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "lockstep/comm/world.hpp"

namespace lockstep::cuda {

/// Calls `done` until it holds, or for `seconds`, and says whether it came to hold.
bool poll_until(const std::function<bool()>& done, double seconds);

/// A non-blocking NCCL communicator of all the ranks. When it fails or is late, it ends the job with exit 4, and
/// whatever ends the job aborts it first, so that no kernel is left spinning on the GPU.
class Nccl {
 public:
  /// Collective.
  Nccl(World& world, double deadline_s);
  ~Nccl();

  /// Sums in place. On return the work is on the stream.
  void all_reduce(void* data, size_t count, ncclDataType_t type, cudaStream_t stream, std::string_view purpose);
  /// Sends bytes from this rank to itself. On return the work is on the stream.
  void send_to_self(void* to, const void* from, size_t bytes, cudaStream_t stream, std::string_view purpose);
  /// Ends the job if a collective has failed.
  void check_health(std::string_view purpose);

 private:
  using Call = std::function<ncclResult_t(ncclComm_t)>;

  ncclResult_t call(const Call& function);
  ncclResult_t settle(ncclResult_t status);
  void require_success(ncclResult_t status, std::string_view purpose);
  void abort(std::chrono::seconds patience);

  World& world_;
  double deadline_s_;
  std::timed_mutex mutex_;  ///< Guards `communicator_`, which the watchdog's thread may abort.
  ncclComm_t communicator_ = nullptr;
  std::shared_ptr<void> abort_hook_;
};

}  // namespace lockstep::cuda
