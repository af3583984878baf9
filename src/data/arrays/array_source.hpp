#pragma once

#include "data/arrays/array.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Opens both files, or only the inputs for a prediction, and pairs each row of one with the same row of the other.
/// Inputs that are bytes become 0 to 1, unless they are ids.
SourceOpener pair_arrays(std::filesystem::path inputs, std::filesystem::path labels,
                         Array (*open)(const std::filesystem::path&));

}  // namespace lockstep
