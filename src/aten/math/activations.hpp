#pragma once

#include "aten/call.hpp"
#include "lockstep/ops/math/activations.hpp"

namespace lockstep::aten {

/// Applies it to `self`, and reports it to the front end, for the stall guard.
Tensor activate(Call& c, const ops::ActivationFunction& function);

}  // namespace lockstep::aten
