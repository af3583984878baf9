#include "data/augment/resample.hpp"

#include <algorithm>
#include <memory>

#include "lockstep/core/tensor_type.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data/augment/resample.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int fraction_bits = 22;
// Lines are padded to a multiple of this many pixels, which is a whole number of any target's vectors.
constexpr int64_t band = 32;

/// An `AxisFilter` in fixed point. It blends whole lines, so that each weight meets a run of neighbouring bytes.
class LineBlender {
 public:
  explicit LineBlender(const AxisFilter& filter) : filter_(filter) {
    for (int64_t output = 0; output < filter.outputs(); ++output) {
      starts_.push_back(weights_.size());
      for (const double weight : filter.taps(output).weights) {
        weights_.push_back(static_cast<int32_t>((weight * (1 << fraction_bits)) + (weight < 0 ? -0.5 : 0.5)));
      }
    }
  }

  void blend(int64_t output, const Pixel* lines, int64_t length, Pixel* into) const {
    const hn::CappedTag<int32_t, 16> sums;
    const hn::Rebind<uint8_t, decltype(sums)> bytes;
    const AxisFilter::Taps taps = filter_.taps(output);
    const std::span weights = std::span(weights_).subspan(starts_[output], taps.weights.size());
    const auto* first_line = reinterpret_cast<const uint8_t*>(lines + (taps.first * length));
    const size_t line_bytes = length * sizeof(Pixel);
    for (size_t i = 0; i < line_bytes; i += hn::Lanes(sums)) {
      auto sum = hn::Set(sums, 1 << (fraction_bits - 1));
      for (size_t tap = 0; tap < weights.size(); ++tap) {
        const auto values = hn::PromoteTo(sums, hn::LoadU(bytes, first_line + (tap * line_bytes) + i));
        sum = hn::Add(sum, hn::Mul(values, hn::Set(sums, weights[tap])));
      }
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<fraction_bits>(sum)), bytes, reinterpret_cast<uint8_t*>(into) + i);
    }
  }

 private:
  const AxisFilter& filter_;
  std::vector<size_t> starts_;
  std::vector<int32_t> weights_;
};

void copy_grid(const PixelGrid& grid, ImageSize size, Pixel* into, int64_t row_step) {
  for (int64_t row = 0; row < size.height; ++row) {
    const Pixel* from = grid.origin + (row * grid.row_step);
    for (int64_t column = 0; column < size.width; ++column) into[column] = from[column * grid.column_step];
    into += row_step;
  }
}

// A band of rows at a time is turned on its side, so that its columns are lines to blend and it stays in the cache.
void resample_columns(const PixelGrid& grid, int64_t rows, const AxisFilter& columns, Pixel* into, int64_t row_step) {
  const LineBlender blender(columns);
  std::vector<Pixel> turned(columns.used().length * band);
  std::vector<Pixel> blended(row_step * band);
  for (int64_t top = 0; top < rows; top += band) {
    const int64_t height = std::min(band, rows - top);
    copy_grid({grid.origin + (top * grid.row_step), grid.column_step, grid.row_step}, {columns.used().length, height},
              turned.data(), band);
    for (int64_t x = 0; x < columns.outputs(); ++x) blender.blend(x, turned.data(), band, &blended[x * band]);
    copy_grid({blended.data(), 1, band}, {height, row_step}, into + (top * row_step), row_step);
  }
}

void split_channels(std::span<const Pixel> line, uint8_t* HWY_RESTRICT red, uint8_t* HWY_RESTRICT green,
                    uint8_t* HWY_RESTRICT blue) {
  for (size_t x = 0; x < line.size(); ++x) {
    red[x] = line[x][0];
    green[x] = line[x][1];
    blue[x] = line[x][2];
  }
}

void resample(const PixelGrid& grid, const AxisFilter& rows, const AxisFilter& columns, std::span<uint8_t> planes) {
  const int64_t width = columns.outputs();
  const int64_t padded = round_up(width, band);
  const auto narrowed = std::make_unique_for_overwrite<Pixel[]>(rows.used().length * padded);
  resample_columns(grid, rows.used().length, columns, narrowed.get(), padded);

  const LineBlender blender(rows);
  const int64_t plane = rows.outputs() * width;
  std::vector<Pixel> line(padded);
  for (int64_t y = 0; y < rows.outputs(); ++y) {
    blender.blend(y, narrowed.get(), padded, line.data());
    uint8_t* red = &planes[y * width];
    split_channels(std::span(line).first(width), red, red + plane, red + (2 * plane));
  }
}

}  // namespace
}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {

HWY_EXPORT(resample);

void resample(const PixelGrid& grid, const AxisFilter& rows, const AxisFilter& columns, std::span<uint8_t> planes) {
  HWY_DYNAMIC_DISPATCH(resample)(grid, rows, columns, planes);
}

}  // namespace lockstep
#endif
