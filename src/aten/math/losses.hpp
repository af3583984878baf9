#pragma once

#include <optional>

#include "aten/call.hpp"

namespace lockstep::aten {

/// As the call's `reduction` says. A mean divides by the sum of the `weights`, or else by the count of the terms.
Tensor reduce_loss(Call& c, Tensor terms, std::optional<Tensor> weights = std::nullopt);

/// `cross_entropy_loss` in primitives, with any of its arguments.
Tensor general_cross_entropy(Call& c);

}  // namespace lockstep::aten
