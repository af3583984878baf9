#pragma once

// In all of these, x is [n, channels, ...], with one to three further axes. Windows that are dense and evenly spaced
// run on the kernels of `MaxPool2d` and `AvgPool2d`.

#include <optional>
#include <span>
#include <vector>

#include "lockstep/ops/nn/sliding.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

struct PoolWindows {
  std::vector<Sliding> axes;
  bool ceil_mode = false;
};

struct Maxima {
  Tensor values;
  Tensor indices;  ///< i32: where each lies among its channel's elements.
};

Tensor max_pool(Tensor x, const PoolWindows& windows);
Maxima max_pool_with_indices(Tensor x, const PoolWindows& windows);
Maxima adaptive_max_pool(Tensor x, const Shape& sizes);
/// `draws` [n, channels, axes] are uniform in [0, 1), and place each channel's windows.
Maxima fractional_max_pool(Tensor x, const Shape& window, const Shape& sizes, Tensor draws);

/// Zeros of `sizes`, with x's elements at their `indices`. Of several with one index, the last stays, and each gets the
/// gradient.
Tensor max_unpool(Tensor x, Tensor indices, const Shape& sizes);

struct AverageDivisor {
  bool count_include_pad = true;
  std::optional<int64_t> fixed;  ///< `divisor_override`
};

Tensor avg_pool(Tensor x, const PoolWindows& windows, const AverageDivisor& divisor = {});
Tensor adaptive_avg_pool(Tensor x, const Shape& sizes);

}  // namespace lockstep::ops
