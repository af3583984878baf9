#include "lockstep/system/descriptor.hpp"

#include <poll.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace lockstep {

void wait_for_input(std::span<const int> descriptors, double seconds) {
  std::vector<pollfd> watched;
  watched.reserve(descriptors.size());
  for (const int descriptor : descriptors) watched.push_back({.fd = descriptor, .events = POLLIN});
  // Callers look for themselves what has come, so an interrupted or failed wait is only a short one.
  ::poll(watched.data(), watched.size(), static_cast<int>(std::ceil(std::max(seconds, 0.0) * 1000)));
}

}  // namespace lockstep
