#pragma once

#include <functional>
#include <vector>

#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {

/// Given the inputs, the result and its gradient, returns a gradient for each input. One of the result's shape is
/// summed to its input's. It may run on a copy of the graph, so it must capture no tensor.
using Backward = std::function<std::vector<Tensor>(const std::vector<Tensor>& x, Tensor y, Tensor dy)>;

/// `y`, which was computed from `inputs`, with `backward` in place of the gradient of that computation. It is for
/// formulas whose own gradient would overflow, or take the wrong side of a kink.
Tensor with_gradient(Tensor y, const std::vector<Tensor>& inputs, Backward backward);

/// For an elementwise function of `x` with the derivative `slope(x, y)`.
Tensor with_slope(Tensor y, Tensor x, const std::function<Tensor(Tensor x, Tensor y)>& slope);

}  // namespace lockstep::ops
