#pragma once

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// Both enums are in the order of PyTorch's numbers.
struct GridSampling {
  enum class Mode { bilinear, nearest, bicubic };
  enum class Padding { zeros, border, reflection };

  Mode mode = Mode::bilinear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
};

/// x [n, channels, ...] at the points of `grid` [n, ..., axes], whose coordinates run from −1 to 1 and name the last
/// axis first.
Tensor grid_sample(Tensor x, Tensor grid, const GridSampling& sampling);

/// The points of an even grid of `sizes`, moved by each sample's matrix in `theta` [n, axes, axes + 1].
Tensor affine_grid(Tensor theta, const Shape& sizes, bool align_corners);

}  // namespace lockstep::ops
