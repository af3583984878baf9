#pragma once

#include <array>
#include <cstddef>

#include "data/augment/filter.hpp"

namespace lockstep {

/// Red, green, blue, and a byte that resampling ignores.
using Pixel = std::array<uint8_t, 4>;

/// Pixels in memory, seen in any orientation: the steps may be swapped or negative.
struct PixelGrid {
  const Pixel* origin = nullptr;
  ptrdiff_t row_step = 0;
  ptrdiff_t column_step = 0;
};

/// Writes three planes of bytes. `grid` starts at the filters' first used pixel.
/// It gives Pillow's bytes exactly: columns are resampled before rows, in fixed point, with rounding after each.
void resample(const PixelGrid& grid, const AxisFilter& rows, const AxisFilter& columns, std::span<uint8_t> planes);

}  // namespace lockstep
