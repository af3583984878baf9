#include "lockstep/guard/evidence.hpp"

#include <algorithm>

namespace lockstep {

int64_t Probe::Activation::dead_units() const {
  // A unit that fires for one probed sample is live. So is a channel of an image that fires about as often.
  constexpr float least_live_share = 0.5F / samples;
  return std::ranges::count_if(live_shares, [](float share) { return share < least_live_share; });
}

}  // namespace lockstep
