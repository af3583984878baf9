#include "data/augment/geometry.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/random.hpp"

namespace lockstep {
namespace {

/// Halves go to the even neighbour, as in Python.
int64_t rounded(double value) { return std::llrint(value); }

Box random_box(ImageSize image, const RandomResizedCrop& crop, uint64_t key) {
  constexpr int attempts = 10;
  uint64_t draws = 0;
  const auto between = [&](double low, double high) { return std::lerp(low, high, random_uniform(key, draws++)); };
  const auto placed = [&](int64_t length, int64_t room) -> Interval {
    return {static_cast<int64_t>(random_bits(key, draws++) % (room - length + 1)), length};
  };
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = static_cast<double>(image.pixels()) * between(crop.scale[0], crop.scale[1]);
    const double ratio = std::exp(between(std::log(crop.ratio[0]), std::log(crop.ratio[1])));
    const int64_t height = rounded(std::sqrt(area / ratio));
    const int64_t width = rounded(std::sqrt(area * ratio));
    if (height > 0 && height <= image.height && width > 0 && width <= image.width) {
      return {.rows = placed(height, image.height), .columns = placed(width, image.width)};
    }
  }
  // The largest box of an allowed shape, in the middle.
  const auto middle = [](double wanted, int64_t room) -> Interval {
    const int64_t length = std::clamp<int64_t>(rounded(wanted), 1, room);
    return {(room - length) / 2, length};
  };
  return {.rows = middle(static_cast<double>(image.width) / crop.ratio[0], image.height),
          .columns = middle(static_cast<double>(image.height) * crop.ratio[1], image.width)};
}

}  // namespace

View centre_view(ImageSize image, ImageSize covered, ImageSize output, bool nearest) {
  ImageSize resized = covered;
  if (nearest) {
    const auto height = static_cast<double>(image.height);
    const auto width = static_cast<double>(image.width);
    const double ratio =
        std::min(height / static_cast<double>(covered.height), width / static_cast<double>(covered.width));
    resized = {.height = rounded(height / ratio), .width = rounded(width / ratio)};
  } else if (covered.height * image.width >= covered.width * image.height) {
    resized.width = covered.height * image.width / image.height;
  } else {
    resized.height = covered.width * image.height / image.width;
  }
  const auto centred = [](int64_t length, int64_t stretched, int64_t kept) -> AxisView {
    return {
        .crop = {0, length}, .resized = stretched, .kept = {rounded(static_cast<double>(stretched - kept) / 2), kept}};
  };
  return {.rows = centred(image.height, resized.height, output.height),
          .columns = centred(image.width, resized.width, output.width)};
}

View random_view(ImageSize image, const RandomResizedCrop& crop, uint64_t key, ImageSize output) {
  const Box box = random_box(image, crop, key);
  return {.rows = {.crop = box.rows, .resized = output.height, .kept = {0, output.height}},
          .columns = {.crop = box.columns, .resized = output.width, .kept = {0, output.width}}};
}

}  // namespace lockstep
