#pragma once

#include <span>

#include "lockstep/model/parameter.hpp"

namespace lockstep {

/// Settles which tensors are frozen and which decay.
/// Refuses a glob that matches nothing, and a model with nothing left to train.
void settle_roles(std::span<Parameter> parameters, const TensorRules& rules);

}  // namespace lockstep
