#pragma once

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Pixels from 0 to 255 go above this, and no others do.
inline constexpr float far_above_one = 16;

enum class PixelScale { bytes, floats_to_1, floats_to_255, floats_within_1, centred_floats, other };

/// Of the training data's first input that `data.normalize` would apply to. Arrays of floats do not say what they are,
/// so their first values must.
PixelScale scale_of_inputs(const DataOptions& options, const SourceRequest& request);

}  // namespace lockstep
