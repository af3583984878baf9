#pragma once

#include <memory>
#include <stdexcept>

#include "data/augment/resample.hpp"
#include "data/images/exif.hpp"

namespace lockstep {

/// Says what is wrong with an image, in words that follow its name: "is cut short".
class BadImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A box of an image as it is stored, row by row.
struct Patch {
  explicit Patch(const Box& covered)
      : box(covered), pixels(std::make_unique_for_overwrite<Pixel[]>(box.rows.length * box.columns.length)) {}

  Box box;
  std::unique_ptr<Pixel[]> pixels;
};

/// One file's bytes, which must outlive it. Whatever fails throws `BadImage`.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;

  /// As stored, and as the header claims.
  virtual ImageSize size() const = 0;
  virtual Orientation orientation() const = 0;
  /// Gives at least `wanted`. It can be called once.
  virtual Patch decode(const Box& wanted) = 0;
  /// Whether `decode` gives the whole image, with the alpha in each pixel's last byte.
  virtual bool gives_alpha() const { return false; }
  /// Whether `decode` gives only the upper half of each stored value.
  virtual bool is_16_bit() const { return false; }
  /// The most pixels that one byte of such a file can hold.
  virtual int64_t densest_packing() const = 0;
};

/// Deflate packs at most 1,032 bytes into one.
constexpr int64_t densest_png_bits = 1032 * 8;

std::unique_ptr<ImageDecoder> open_jpeg(std::string_view file);
std::unique_ptr<ImageDecoder> open_png(std::string_view file);

}  // namespace lockstep
