#pragma once

// Pure decisions: what is known of each rank goes in, and a message that names those at fault comes out.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/watchdog/heartbeat.hpp"

namespace lockstep {

enum class Presence { absent, present, left, dead };

struct Attendance {
  Presence presence = Presence::absent;
  std::string host;
  int pid = 0;
  RankStatus status;
  double silent_s = 0;  ///< Since its last heartbeat, or for how long it has been expected.
  double idle_s = 0;    ///< Since it last advanced.
};

struct Trouble {
  std::string message;
  std::vector<int> lost;  ///< The ranks at fault. None if all wait for each other.
};

/// Those who have died, or who for `limit_s` have not arrived, not answered, not advanced, or waited for each other.
/// `roll` is by rank.
std::optional<Trouble> find_trouble(std::span<const Attendance> roll, double limit_s);

/// Only those who have not answered for `limit_s`.
std::optional<Trouble> find_silent(std::span<const Attendance> roll, double limit_s);

/// For ranks that all wait, but not in the same collective.
std::string describe_disagreement(std::span<const Attendance> roll);

}  // namespace lockstep
