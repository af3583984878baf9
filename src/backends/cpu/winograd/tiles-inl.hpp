#if defined(LOCKSTEP_CPU_WINOGRAD_TILES) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_CPU_WINOGRAD_TILES
#undef LOCKSTEP_CPU_WINOGRAD_TILES
#else
#define LOCKSTEP_CPU_WINOGRAD_TILES
#endif

#include <hwy/cache_control.h>

#include <vector>

#include "backends/cpu/simd/elements-inl.hpp"
#include "backends/cpu/winograd/points-inl.hpp"
#include "backends/cpu/winograd/transforms-inl.hpp"
#include "lockstep/ops/window.hpp"

// Between channels-last images and the points of their tiles.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

/// An image, seen through a square for each tile of the output.
class Squares {
 public:
  /// Of the pixels that a tile's windows cover.
  static Squares of_input(Scheme scheme, const Shape& image, const Shape& output, ops::Extent padding) {
    return {scheme, scheme.side(), image, output, padding};
  }
  static Squares of_output(Scheme scheme, const Shape& output) { return {scheme, scheme.outputs, output, output, {}}; }

  /// Writes a row of each point's matrix for each tile, and a column for each of `channels`.
  void read(Elements image, Range tiles, Range channels, Points points) const {
    if (image.precision == Precision::bf16) return read_by<FourPoints, Precision::bf16>(image, tiles, channels, points);
    with_transforms(scheme_, [&]<typename By>(By) { read_by<By, Precision::fp32>(image, tiles, channels, points); });
  }

  /// The other way. `bias` may be null.
  void write(Points points, const float* bias, Range tiles, Range channels, const Destination& image) const {
    with_transforms(scheme_, [&]<typename By>(By) { write_by<By>(points, bias, tiles, channels, image); });
  }

 private:
  static constexpr int64_t outside = -1;

  Squares(Scheme scheme, int64_t side, const Shape& image, const Shape& output, ops::Extent padding)
      : scheme_(scheme), side_(side), row_floats_(image[1] * image[3]), sample_floats_(row_floats_ * image[2]) {
    for (int64_t top = 0; top < output[2]; top += scheme.outputs) {
      for (int64_t left = 0; left < output[3]; left += scheme.outputs) {
        for (int64_t pixel = 0; pixel < side * side; ++pixel) {
          const int64_t row = top - padding[0] + (pixel / side);
          const int64_t column = left - padding[1] + (pixel % side);
          const bool inside = row >= 0 && row < image[2] && column >= 0 && column < image[3];
          pixels_.push_back(inside ? (row * row_floats_) + (column * image[1]) : outside);
        }
      }
    }
  }

  template <typename By, Precision Stored>
  void read_by(Elements image, Range tiles, Range channels, Points points) const {
    if (side_ == By::side) {
      read_as<By::side, By::outputs, Stored>([](const auto& x) { return By::from_input(x); }, image, tiles, channels,
                                             points);
    } else {
      read_as<By::outputs, By::outputs, Stored>([](const auto& dy) { return By::from_gradient(dy); }, image, tiles,
                                                channels, points);
    }
  }

  template <size_t Side, size_t Outputs, Precision Stored, typename Transform>
  HWY_NOINLINE HWY_FLATTEN void read_as(Transform transform, Elements image, Range tiles, Range channels,
                                        Points points) const {
    const int64_t ahead = (Outputs + 2) * row_floats_;
    for_each(tiles, channels, [=](int64_t tile, int64_t column, auto reach, int64_t offset, const int64_t* pixels) {
      const Elements from = Elements{image.data, Stored}.from(offset);
      float* to = points.first.at(tile, column);
      if (column % line_floats == 0) {
        // The processor does not foresee this order. The squares' middles cover the image once.
        const int64_t* middle = pixels + ((Side - Outputs) / 2 * (Side + 1));
        HWY_UNROLL(16)
        for (size_t i = 0; i < Outputs * Outputs; ++i) {
          hwy::Prefetch(static_cast<const char*>(from.from(middle[(i / Outputs * Side) + (i % Outputs)] + ahead).data));
        }
      }
      transform_square<Side>(
          transform,
          [&](size_t pixel) { return pixels[pixel] == outside ? zeros() : load(reach, from, pixels[pixel]); },
          [&](size_t point, Vector values) { hn::StoreU(values, Floats(), to + (point * points.step)); });
    });
  }

  template <typename By>
  HWY_NOINLINE HWY_FLATTEN void write_by(Points points, const float* bias, Range tiles, Range channels,
                                         Destination image) const {
    for_each(tiles, channels, [=](int64_t tile, int64_t column, auto reach, int64_t offset, const int64_t* pixels) {
      const float* from = points.first.at(tile, column);
      const Vector biases = bias == nullptr ? zeros() : reach.load(bias + channels.first + column);
      transform_square<By::side>([](const auto& line) { return By::to_output(line); },
                                 [&](size_t point) { return hn::LoadU(Floats(), from + (point * points.step)); },
                                 [&](size_t pixel, Vector values) {
                                   if (pixels[pixel] != outside)
                                     put(reach, values + biases, image, offset + pixels[pixel]);
                                 });
    });
  }

  // Visits each vector of channels of each tile, with its offset in the first pixel of the tile's sample.
  template <typename Visit>
  HWY_INLINE void for_each(Range tiles, Range channels, Visit visit) const {
    const int64_t area = side_ * side_;
    const int64_t squares = std::ssize(pixels_) / area;
    // A last vector that overlaps the one before it is quicker than a partial one, but must lie within a panel.
    const int64_t rest = channels.count % panel_width;
    const int64_t whole = rest < lanes ? channels.count - rest : channels.count;
    int64_t sample = (tiles.first / squares * sample_floats_) + channels.first;
    int64_t square = tiles.first % squares;
    for (int64_t tile = 0; tile < tiles.count; ++tile) {
      const int64_t* pixels = &pixels_[square * area];
      for (int64_t next = 0; next < whole; next += lanes) {
        const int64_t column = std::min(next, whole - lanes);
        visit(tile, column, AllLanes(), sample + column, pixels);
      }
      if (whole < channels.count) visit(tile, whole, FirstLanes{channels.count - whole}, sample + whole, pixels);
      if (++square < squares) continue;
      square = 0;
      sample += sample_floats_;
    }
  }

  Scheme scheme_;
  int64_t side_;
  int64_t row_floats_;
  int64_t sample_floats_;
  std::vector<int64_t> pixels_;  ///< Of each square in turn: an offset in a sample, or `outside`.
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
