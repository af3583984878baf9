#pragma once

// Which fields of a sample an augmentation moves: its images, and all else that has their height and width.

#include <vector>

#include "data/augment/geometry.hpp"
#include "lockstep/data/sample_source.hpp"

namespace lockstep {

struct MovedFields {
  ImageSize size;
  size_t image = 0;            ///< The first input that is one.
  std::vector<size_t> fields;  ///< Ascending.
};

/// Refuses samples without an image, and inputs that cannot move together.
MovedFields find_moved_fields(const SourceInfo& info);

}  // namespace lockstep
