#pragma once

#include "data/array.hpp"
#include "lockstep/data/sample_source.hpp"

namespace lockstep {

/// Pairs each row of `inputs` with the same row of `labels`. Inputs that are bytes become 0 to 1.
std::shared_ptr<const SampleSource> pair_arrays(Array inputs, Array labels, TargetKind targets);

}  // namespace lockstep
