#pragma once

#include <compare>
#include <cstdint>

namespace lockstep {

/// What a pass of the model is compiled for. Samples of a fixed length need only their number.
struct PassSize {
  int64_t samples = 0;
  int64_t tokens = 0;   ///< Of the one row that samples of uneven length are packed into, with its filler.
  int64_t targets = 0;  ///< How many of those tokens can be scored, where tokens have targets.
  int64_t longest = 0;  ///< No sample has more tokens.

  auto operator<=>(const PassSize&) const = default;
};

}  // namespace lockstep
