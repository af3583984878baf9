#pragma once

#include "lockstep/core/step_report.hpp"
#include "runtime/exchange/exchange.hpp"

namespace lockstep {

/// Fills in all of a report but its step and its samples, from the host's copy of the step's records. The report keeps
/// its memory.
void read_report(std::byte* records, const Exchange& exchange, const Replica& replica, StepReport& report);

}  // namespace lockstep
