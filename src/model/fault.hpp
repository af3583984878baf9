#pragma once

#include "model/builder.hpp"

namespace lockstep {

/// Makes a pass's losses NaN after a fault among its integers, or its prediction if it has no loss.
void report_fault(Assembly& assembly);

}  // namespace lockstep
