#pragma once

#include "data/images/decoder.hpp"

namespace lockstep {

constexpr int64_t longest_image_side = 65'500;
constexpr int64_t most_image_pixels = int64_t{1} << 28;

/// A JPEG or a PNG, whatever its file is called, seen upright and in RGB. Whatever fails throws `BadImage`.
class Image {
 public:
  /// Reads the header alone. `file` must outlive the image.
  explicit Image(std::string_view file);

  ImageSize size() const;
  /// Writes three planes of bytes, decoding no more than that needs.
  void render(const View& view, Interpolation interpolation, std::span<uint8_t> planes) &&;
  /// Finds any damage that some view would.
  void check() &&;

 private:
  std::unique_ptr<ImageDecoder> decoder_;
  Orientation orientation_;
};

}  // namespace lockstep
