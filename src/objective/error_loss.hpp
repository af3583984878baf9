#pragma once

#include <cmath>
#include <functional>

#include "lockstep/objective/loss_options.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::losses {

// With this, one formula serves for tensors and for numbers.
using std::abs;

/// What one prediction costs, from its error: the prediction less the target. It must be convex, and least at 0.
struct ErrorFunction {
  /// `function` takes `auto`. Training gives it a tensor, and the level of chance numbers.
  template <typename Function>
  explicit ErrorFunction(const Function& function) : of_tensor(function), of_number(function) {}

  std::function<ops::Tensor(ops::Tensor)> of_tensor;
  std::function<double(double)> of_number;
};

/// A regression on the mean of `function`, with the metrics "mae" and "rmse".
LossOptions error_loss(ErrorFunction function);

}  // namespace lockstep::losses
