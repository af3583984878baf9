#pragma once

#include <array>

#include "lockstep/core/tensor_type.hpp"

namespace lockstep::ops {

/// Height, then width.
using Extent = std::array<int64_t, 2>;

/// A window that slides over an image.
struct Window {
  Extent size{1, 1};
  Extent stride{1, 1};
  Extent padding{0, 0};   ///< On each side.
  Extent dilation{1, 1};  ///< As in PyTorch, 1 is dense.
};

/// Refuses an input that is not [batch, channels, height, width].
void require_image(const Shape& input);

/// The window's count of positions in `image`, rounded down. Refuses an image that it does not fit in.
Extent window_positions(const Window& window, const Shape& image);

}  // namespace lockstep::ops
