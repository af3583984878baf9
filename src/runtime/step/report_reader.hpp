#pragma once

#include "lockstep/core/step_report.hpp"
#include "lockstep/runtime/workload.hpp"
#include "runtime/step/layouts.hpp"

namespace lockstep {

/// Fills in all of a report but its step and its samples, from the host's copy of the step's records. The report keeps
/// its memory, and the first `trained` tensors are those with a gradient.
void read_report(const Records& records, const Workload& workload, size_t trained, StepReport& report);

}  // namespace lockstep
