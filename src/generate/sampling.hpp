#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace lockstep {

struct Sampling {
  double temperature = 1;        ///< 0 always takes the likeliest token.
  std::optional<int64_t> top_k;  ///< Only so many of the likeliest tokens can be drawn.
};

/// The token that `uniform`, in [0, 1), picks from the softmax of the scores. Of equal scores, the lower id counts as
/// the likelier. Refuses scores that are not finite.
int32_t draw_token(std::span<const float> scores, const Sampling& sampling, double uniform);

}  // namespace lockstep
