#pragma once

// `torch.nn.functional.interpolate`, one axis at a time.

#include <optional>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

struct Resampling {
  int64_t size = 1;  ///< Of the result.
  /// If `size` was rounded down from one. Positions then follow it, and not the ratio of the sizes.
  std::optional<double> scale_factor;
};

/// With `exact`, an output takes the input under its centre, and otherwise that under its start.
Tensor interpolate_nearest(Tensor x, int dim, const Resampling& to, bool exact = false);
Tensor interpolate_linear(Tensor x, int dim, const Resampling& to, bool align_corners);
Tensor interpolate_cubic(Tensor x, int dim, const Resampling& to, bool align_corners);

enum class Filter { linear, cubic, lanczos };

/// As Pillow resizes: where it shrinks x, the filter widens so that no input is left out.
Tensor interpolate_antialiased(Tensor x, int dim, const Resampling& to, bool align_corners, Filter filter);

}  // namespace lockstep::ops
