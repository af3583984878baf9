#pragma once

#include <cstdint>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pass_size.hpp"

namespace lockstep {

/// A pass over so many samples of the data's mean length, to estimate costs by.
PassSize usual_pass(const Dataset& data, int64_t samples);

}  // namespace lockstep
