#pragma once

// Which part of an image becomes a sample. The arithmetic is torchvision's, down to its rounding.

#include <cstdint>

#include "lockstep/data/augmentation.hpp"

namespace lockstep {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  int64_t pixels() const { return height * width; }
  bool operator==(const ImageSize&) const = default;
};

/// Some neighbouring rows, or columns.
struct Interval {
  int64_t first = 0;
  int64_t length = 0;

  int64_t end() const { return first + length; }
};

struct Box {
  Interval rows;
  Interval columns;
};

inline Box whole(ImageSize size) { return {.rows = {0, size.height}, .columns = {0, size.width}}; }

/// Along one axis: cut out `crop`, stretch that to `resized` pixels, and keep those in `kept`.
struct AxisView {
  Interval crop;
  int64_t resized = 0;
  Interval kept;
};

struct View {
  AxisView rows;
  AxisView columns;
};

/// Resize, so that the image keeps its shape and just covers `covered`, then CenterCrop to `output`.
/// torchvision rounds the longer side down. timm, which has the only rule for oblong samples, takes the `nearest`.
View centre_view(ImageSize image, ImageSize covered, ImageSize output, bool nearest = false);

View random_view(ImageSize image, const RandomResizedCrop& crop, uint64_t key, ImageSize output);

}  // namespace lockstep
