#pragma once

#include <span>

#include "lockstep/ops/window.hpp"

namespace lockstep::ops {

/// A window along one axis. A list of them applies to a tensor's last axes.
struct Sliding {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;  ///< On each side.
  int64_t dilation = 1;

  /// The distance from its first tap to just past its last.
  int64_t reach() const { return (dilation * (size - 1)) + 1; }
  /// Where a tap lies in the input. In the padding, that is below 0 or past the end.
  int64_t source(int64_t position, int64_t tap) const { return (position * stride) - padding + (tap * dilation); }
  /// Refuses a length that it does not fit in. With `ceil_mode`, the last may reach past the padding.
  int64_t positions(int64_t length, bool ceil_mode = false) const;
};

/// The last two as an image's window. A lone one slides along a row.
Window window_of(std::span<const Sliding> axes);

}  // namespace lockstep::ops
