#pragma once

#include "lockstep/ops/window.hpp"

namespace lockstep::reference {

/// Calls `visit(tap, pixel)` for each tap of the window that lies on the image, in reading order. `position` counts
/// the pixels of one channel of `y`, `tap` those of the window, and `pixel` those of one channel of `x`.
template <typename Visit>
void for_each_tap(const ops::Window& window, const Shape& x, const Shape& y, int64_t position, Visit visit) {
  const int64_t top = (position / y[3] * window.stride[0]) - window.padding[0];
  const int64_t left = (position % y[3] * window.stride[1]) - window.padding[1];
  for (int64_t i = 0; i < window.size[0]; ++i) {
    for (int64_t j = 0; j < window.size[1]; ++j) {
      const int64_t row = top + (i * window.dilation[0]);
      const int64_t column = left + (j * window.dilation[1]);
      if (row >= 0 && row < x[2] && column >= 0 && column < x[3])
        visit((i * window.size[1]) + j, (row * x[3]) + column);
    }
  }
}

}  // namespace lockstep::reference
