#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "lockstep/system/clock.hpp"

namespace lockstep {

/// Counters in memory that a host's ranks share, by which each tells the others how far it is.
class Scoreboard {
 public:
  /// Each rank writes its own cache line.
  struct alignas(64) Row {
    std::atomic<uint64_t> started;    ///< The reductions whose values are ready.
    std::atomic<uint64_t> finished;   ///< The stages that it has done, over all reductions.
    std::atomic<uint64_t> barriers;   ///< Those that it has reached.
    std::atomic<uint64_t> cut_short;  ///< The first reduction that a lost host ended, counted from 1; or 0.
  };

  static size_t bytes_for(int ranks) { return sizeof(Bell) + ranks * sizeof(Row); }
  /// `memory` starts zeroed, and is aligned to a cache line.
  Scoreboard(std::byte* memory, int ranks);

  Row& row(int rank) const { return rows_[rank]; }
  /// The least count of any rank.
  uint64_t least(std::atomic<uint64_t> Row::* counter) const;

  /// Wakes all who wait. Call it after any change that they may be waiting for.
  void ring() const;

  /// Spins for at most `spin_s`, and then sleeps between rings. The watchdog keeps the deadline.
  template <typename Condition>
  void wait_until(double spin_s, const Condition& holds) const {
    const Stopwatch waited;
    for (uint32_t rings = bell_->rings; !holds(); rings = bell_->rings) {
      while (bell_->rings == rings && waited.seconds() < spin_s) relax();
      if (bell_->rings == rings) sleep_past(rings);
    }
  }

 private:
  struct alignas(64) Bell {
    std::atomic<uint32_t> rings;
    std::atomic<uint32_t> sleepers;
  };

  static void relax();
  void sleep_past(uint32_t rings) const;

  Bell* bell_;
  std::span<Row> rows_;
};

}  // namespace lockstep
