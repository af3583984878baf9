#include "lockstep/guard/evidence.hpp"

#include <algorithm>

namespace lockstep {

int64_t Probe::Activation::dead_units() const {
  // A unit that fires for one probed sample is live. So is a channel of an image that fires about as often.
  constexpr float least_live_fraction = 0.5F / samples;
  return std::ranges::count_if(live_fractions, [](float fraction) { return fraction < least_live_fraction; });
}

}  // namespace lockstep
