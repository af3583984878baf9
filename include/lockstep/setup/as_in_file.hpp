#pragma once

#include "lockstep/guard/evidence.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// With the place that the first sample has in `data`, and its value before it was standardised or normalised.
Diagnosis as_in_file(Diagnosis found, const Dataset& data, const RunSetup& setup);

}  // namespace lockstep
