#include "lockstep/watchdog/survivors.hpp"

#include <algorithm>
#include <set>

namespace lockstep {
namespace {

// A host's ranks wait for each other, so one that fails holds up the rest.
std::set<int> broken_hosts(std::span<const Attendance> roll, std::span<const int> lost, double most_silent_s) {
  std::set<int> hosts;
  for (const int rank : lost) hosts.insert(roll[rank].status.host);
  for (const Attendance& rank : roll) {
    if (rank.presence != Presence::present || !rank.status.outlives_peers || rank.silent_s >= most_silent_s) {
      hosts.insert(rank.status.host);
    }
  }
  return hosts;
}

}  // namespace

bool first_host_can_save(std::span<const Attendance> roll, std::span<const int> lost, double limit_s) {
  const auto advances = [&](const Attendance& rank) { return rank.idle_s < limit_s; };
  return !broken_hosts(roll, lost, limit_s).contains(0) && std::ranges::any_of(roll, advances);
}

Comparison compare_survivors(std::span<const Attendance> roll, std::span<const int> lost, double limit_s) {
  const double patience_s = std::min(3.0, limit_s / 2);
  const std::optional<WeightsDigest>& leaders = roll.front().status.digest;
  if (!leaders) return {};
  const std::set<int> broken = broken_hosts(roll, lost, patience_s);
  bool is_complete = true;
  for (size_t rank = 1; rank < roll.size(); ++rank) {
    const RankStatus& status = roll[rank].status;
    if (!status.digest) {
      if (status.host == 0 || (!broken.contains(status.host) && roll[rank].idle_s < patience_s)) is_complete = false;
    } else if (status.digest->step == leaders->step && status.digest->hash != leaders->hash) {
      return {.is_complete = true, .dissenter = static_cast<int>(rank)};
    }
  }
  return {.is_complete = is_complete};
}

}  // namespace lockstep
