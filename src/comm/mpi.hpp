#pragma once

// All of lockstep's use of MPI. Each call blocks, but sleeps where MPI's own blocking calls would spin.
// MPI counts in an int, so no call carries 2 GiB.

#include <cstddef>
#include <memory>
#include <span>

namespace lockstep {

/// MPI, from MPI_Init to MPI_Finalize.
class MpiSession {
 public:
  MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
  ~MpiSession();
};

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

  void broadcast(std::span<std::byte> bytes) const;
  /// Joins the members' bytes in `all`, where member `i` gives `sizes[i]` of them.
  void all_gather(std::span<const std::byte> mine, std::span<const int> sizes, std::span<std::byte> all) const;
  /// Sends and receives all at once. It does not allocate once it has seen as many parcels.
  void trade(std::span<const Parcel> outgoing, std::span<const Parcel> incoming) const;

 private:
  struct Handles;
  explicit MpiGroup(std::unique_ptr<Handles> handles);
  void finish_requests() const;

  std::unique_ptr<Handles> handles_;
  int rank_ = 0;
  int size_ = 0;
  double spin_s_ = 0;
};

}  // namespace lockstep
