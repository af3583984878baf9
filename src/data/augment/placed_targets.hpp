#pragma once

#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Augmentation moves an image and not its target, so this refuses it for a target that has a place in the image: a
/// mask, another image, or coordinates. A run that began so in edition 1 is only warned.
void check_target_stays(const SampleSource& images, const SourceRequest& request, std::vector<Notice>& notices);

}  // namespace lockstep
