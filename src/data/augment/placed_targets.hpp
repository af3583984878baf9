#pragma once

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Refuses augmentation for a target that has a place in the image but cannot move with it: coordinates, or a map of
/// another shape. A run that began so in edition 1 is only warned.
void check_target_stays(const SampleSource& images, const SourceRequest& request, std::vector<Notice>& notices);

}  // namespace lockstep
