#pragma once

// All of lockstep's use of MPI. Each call blocks, but sleeps where MPI's own blocking calls would spin.
// MPI counts in an int, so no call carries 2 GiB.

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <thread>

namespace lockstep {

/// MPI, from MPI_Init to MPI_Finalize.
class MpiSession {
 public:
  MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
  ~MpiSession();
};

/// MPI moves messages only while it is called, and a call may return with its last acknowledgement still queued. If
/// that rank then waited outside MPI, its peer would wait for ever. So this thread calls MPI, until `peers_lost` is
/// set.
[[nodiscard]] std::jthread keep_mpi_moving(const std::atomic<bool>& peers_lost);

/// Open MPI 4 has a rank wait until its daemon has taken a notice such as "peer hung up", and a daemon that is ending
/// the job takes none. This switches those notices off, or on again.
void set_mpi_quiet(bool quiet);

/// Bytes to send to one member of a group, or room for those that come from it.
struct Parcel {
  int peer = 0;
  std::span<std::byte> bytes;
};

/// Some of the job's ranks, in their order. One thread at a time may use it, and a failure is an `Error` with exit 4.
class MpiGroup {
 public:
  /// All ranks.
  MpiGroup();
  MpiGroup(MpiGroup&&) noexcept;
  MpiGroup& operator=(MpiGroup&&) = delete;
  ~MpiGroup();

  /// Collective: a group of the members that pass the same `label`, for use on another thread.
  MpiGroup split(int label) const;

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// A wait polls without a pause for this long before it starts to sleep.
  void set_spin(double seconds) { spin_s_ = seconds; }
  /// Once `peers_lost` is set, every call throws `PeerLost`, also one that is waiting.
  void give_up_on(const std::atomic<bool>& peers_lost) { peers_lost_ = &peers_lost; }

  void broadcast(std::span<std::byte> bytes) const;
  /// Joins the members' bytes in `all`, where member `i` gives `sizes[i]` of them.
  void all_gather(std::span<const std::byte> mine, std::span<const int> sizes, std::span<std::byte> all) const;
  /// Sends and receives all at once. It does not allocate once it has seen as many parcels.
  void trade(std::span<const Parcel> outgoing, std::span<const Parcel> incoming) const;

 private:
  struct Handles;
  explicit MpiGroup(std::unique_ptr<Handles> handles);
  void finish_requests() const;
  void check_peers() const;

  std::unique_ptr<Handles> handles_;
  int rank_ = 0;
  int size_ = 0;
  double spin_s_ = 0;
  const std::atomic<bool>* peers_lost_ = nullptr;
};

}  // namespace lockstep
