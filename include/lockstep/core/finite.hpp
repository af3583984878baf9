#pragma once

#include <span>

namespace lockstep {

/// Whether none is NaN or infinite.
bool all_finite(std::span<const float> values);

}  // namespace lockstep
