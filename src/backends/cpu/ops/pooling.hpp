#pragma once

#include <algorithm>
#include <vector>

#include "lockstep/ops/window.hpp"

namespace lockstep::cpu {

/// One position of a pooling window, without its padding, as offsets in a channels-last sample.
struct Patch {
  struct Range {
    int64_t begin;
    int64_t end;
  };

  template <typename Visit>
  [[gnu::always_inline]] void for_each_pixel(Visit visit) const {
    for (int64_t row = rows.begin; row < rows.end; row += row_step) {
      for (int64_t column = columns.begin; column < columns.end; column += column_step) visit(row + column);
    }
  }

  Range rows;
  Range columns;
  int64_t row_step;
  int64_t column_step;
  float fraction;  ///< What an average gives to each pixel.
};

/// A whole 2×2 window, which is so common and so small that it should not pay for loops.
struct SmallPatch : Patch {
  template <typename Visit>
  [[gnu::always_inline]] void for_each_pixel(Visit visit) const {
    const int64_t first = rows.begin + columns.begin;
    visit(first);
    visit(first + column_step);
    visit(first + row_step);
    visit(first + row_step + column_step);
  }
};

struct Pooling {
  Pooling(const ops::Window& window, const Shape& x, const Shape& y, bool count_include_pad = true)
      : samples(x[0]), channels(x[1]), x_sample(x[1] * x[2] * x[3]), y_sample(y[1] * y[2] * y[3]) {
    const auto range = [&](size_t axis, int64_t position) {
      const int64_t start = (position * window.stride[axis]) - window.padding[axis];
      return Patch::Range{std::max<int64_t>(start, 0), std::min(start + window.size[axis], x[2 + axis])};
    };
    int64_t covered = 0;
    const int64_t x_row = x[1] * x[3];
    for (int64_t position = 0; position < y[2] * y[3]; ++position) {
      const auto [top, bottom] = range(0, position / y[3]);
      const auto [left, right] = range(1, position % y[3]);
      const int64_t pixels = (bottom - top) * (right - left);
      const int64_t divisor = count_include_pad ? window.size[0] * window.size[1] : pixels;
      covered += pixels;
      patches.push_back({.rows = {top * x_row, bottom * x_row},
                         .columns = {left * channels, right * channels},
                         .row_step = x_row,
                         .column_step = channels,
                         .fraction = 1.0F / divisor});
    }
    const auto overlaps = [&](size_t axis) { return y[2 + axis] > 1 && window.stride[axis] < window.size[axis]; };
    is_disjoint = !overlaps(0) && !overlaps(1);
    is_small = window.size == ops::Extent{2, 2} && window.padding == ops::Extent{};
    leaves_pixels = covered < x[2] * x[3];
  }

  int64_t samples;
  int64_t channels;
  int64_t x_sample;
  int64_t y_sample;
  std::vector<Patch> patches;  ///< For each pixel of y.
  bool is_small;               ///< Each patch is a `SmallPatch`.
  bool is_disjoint;
  bool leaves_pixels;  ///< Of disjoint patches: some pixels of x lie in none.
};

}  // namespace lockstep::cpu
