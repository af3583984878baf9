#pragma once

// From a finding to what is done about it. A finding is an event that has its cause and the first lines of its
// message; these add the action and the rest.

#include <string_view>

#include "guard/state.hpp"
#include "lockstep/core/events.hpp"

namespace lockstep::guard {

GuardEvent warn(GuardEvent finding, std::string_view advice);
GuardEvent stop(GuardEvent finding, std::string_view reason, std::string_view advice);
/// For a guard whose action is "stop".
GuardEvent stop_as_told(GuardEvent finding, std::string_view advice);
/// Or stops, if the rollbacks are used up. Only a replica mismatch leaves the rate alone.
GuardEvent roll_back(const Run& run, GuardEvent finding, std::string_view advice);
GuardEvent settle(const Run& run, GuardEvent rollback, int64_t to_step);

}  // namespace lockstep::guard
