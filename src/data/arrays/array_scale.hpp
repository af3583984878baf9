#pragma once

// Bytes become 0 to 1 and floats stay as they are, so the same pixels can reach a model on two scales.

#include <optional>
#include <string>

#include "data/arrays/array.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/data/encoding.hpp"

namespace lockstep {

/// Refuses floats up to 255 where the input `name` was bytes in training. The other way round only the user knows,
/// since the training floats may have run to 1 or to 255, so that is a warning.
std::optional<Notice> check_scale(const Array& array, const std::string& name, const Encoding& trained);

}  // namespace lockstep
