#pragma once

#include <span>

#include "lockstep/generate/generate.hpp"

namespace lockstep {

/// The token that `uniform`, in [0, 1), picks from the softmax of the scores. Of equal scores, the lower id counts as
/// the likelier. Refuses scores that are not finite.
int32_t draw_token(std::span<const float> scores, const Sampling& sampling, double uniform);

}  // namespace lockstep
