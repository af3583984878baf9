#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/core/tensor_type.hpp"
#include "lockstep/device/backend.hpp"

namespace lockstep {

struct CommunicatorOptions {
  double timeout_s = 300;
  /// f32 values travel as bf16 where the link is what limits: between hosts, and between GPUs.
  bool bf16_gradients = false;
};

/// A shard of a collective's values, counted from its first.
struct OwnedRange {
  int owner = 0;  ///< A `World::host_rank`. Each host shards the values among its own ranks.
  size_t first = 0;
  size_t count = 0;
};

/// Values within a buffer from `Communicator::allocate`, at the same offset on every rank.
struct Collective {
  void* data = nullptr;
  size_t count = 0;
  DType dtype = DType::f32;  ///< f32, f64 or i64.
  std::string name;          ///< For the watchdog and the profile: "the all-reduce of bucket 4".
  bool may_narrow = true;    ///< Whether `bf16_gradients` holds for its sum.
  void* narrowed = nullptr;  ///< If so, a GPU needs this room for the values in bf16.
  /// For a reduce-scatter, one for each rank of this host, in their order. For an all-gather, any number. They may
  /// differ in size, or be empty.
  std::vector<OwnedRange> shards;
};

/// Is given the index of a shard, and the device address at which its values can be read.
using ShardReader = std::function<void(size_t shard, void* values)>;

/// Collectives on device memory, in place and in stream order. All ranks make the same calls in the same order, and
/// get bits that do not depend on who arrives first. The calls on a stream can be captured, and do not allocate.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Collective: device memory for collectives. It must not outlive the communicator.
  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;

  /// Starts to sum over all ranks, once the work queued on `stream` so far is done. Later work on the stream goes on
  /// beside it, and must leave these values alone until `join`. `collective` stays alive until then.
  virtual void start_all_reduce(Stream& stream, const Collective& collective) = 0;
  /// The same, but a rank is sure of the sums only in its own shard. The other values are left undefined.
  virtual void start_reduce_scatter(Stream& stream, const Collective& collective) = 0;
  /// Later work on `stream` comes after every reduction that was started.
  virtual void join(Stream& stream) = 0;
  /// Once `World::has_lost_peers`, reductions end early and leave any values. This joins, and then sets `*flag`, in the
  /// communicator's memory, to whether one may have: 0 if not, and the same on all ranks of a host.
  virtual void flag_if_cut_short(Stream& stream, double* flag) = 0;

  /// Joins, and then calls `read` for each shard of the host's other ranks that is not empty. Work that `read` queues
  /// on `stream` sees the owner's values. Ranks that share memory read them where they lie, which saves a copy, so
  /// afterwards the values outside a rank's own shards are undefined, unless `read` has written them.
  virtual void all_gather(Stream& stream, const Collective& collective, const ShardReader& read) = 0;

  /// Blocks the host until `event` has passed. A missed deadline or a failed collective ends the job with exit 4.
  virtual void wait(const Event& event) = 0;
};

/// What one rank computes on, and how its gradients travel.
struct Device {
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Communicator> communicator;
  std::unique_ptr<Backend> reference;  ///< Plain loops on the host, for an audit to ask when ranks disagree.
};

}  // namespace lockstep
