#pragma once

#include "lockstep/core/step_report.hpp"
#include "lockstep/runtime/workload.hpp"
#include "runtime/layouts.hpp"

namespace lockstep {

/// The report of a step with a global batch of `samples`, from the host's copy of its records.
StepReport read_report(const Records& records, const Workload& workload, int64_t step, int64_t samples);

}  // namespace lockstep
