#pragma once

#include "aten/call.hpp"

namespace lockstep::aten {

/// `cross_entropy_loss` in primitives, with any of its arguments.
Tensor general_cross_entropy(Call& c);

}  // namespace lockstep::aten
