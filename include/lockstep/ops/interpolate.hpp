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

Tensor interpolate_nearest(Tensor x, int dim, const Resampling& to);
Tensor interpolate_linear(Tensor x, int dim, const Resampling& to, bool align_corners);

}  // namespace lockstep::ops
