#pragma once

// The steps of `data.augment`, with torchvision's names and defaults.

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

namespace lockstep {

/// Pads with zeros, and cuts out the image's own size at a random place.
struct RandomCrop {
  int64_t padding = 0;
};

struct HorizontalFlip {
  double p = 0.5;
};

/// Cuts out a random box, and resizes it to the sample's size.
struct RandomResizedCrop {
  std::array<double, 2> scale{0.08, 1};           ///< The box's fraction of the area.
  std::array<double, 2> ratio{3.0 / 4, 4.0 / 3};  ///< Its width over its height.
};

struct Augmentation {
  std::variant<RandomCrop, HorizontalFlip, RandomResizedCrop> step;
  /// The height and width that the config expects of its result, if it says. No step changes a sample's size.
  std::vector<int64_t> size;
};

}  // namespace lockstep
