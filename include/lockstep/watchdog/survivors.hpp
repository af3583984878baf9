#pragma once

// Pure decisions on a job that must end, but whose first host may still save the last completed step.

#include <span>

#include "lockstep/watchdog/roll_call.hpp"

namespace lockstep {

/// Whether all ranks of the first host are there for that, and some rank has advanced within `limit_s`.
bool first_host_can_save(std::span<const Attendance> roll, std::span<const int> lost, double limit_s);

/// Holds rank 0's digest against those of the survivors that stopped at the same step. It waits for those that still
/// work, so a second lost host delays the save by a few seconds at most.
Comparison compare_survivors(std::span<const Attendance> roll, std::span<const int> lost, double limit_s);

}  // namespace lockstep
