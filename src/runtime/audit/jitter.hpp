#pragma once

#include <cstdint>

#include "runtime/plan/replica.hpp"
#include "runtime/step/device_queue.hpp"

namespace lockstep {

/// Flips a pseudo-random choice of each fp32 weight's lowest `bits`. Doing the same again restores them exactly, so
/// that no copy is needed.
void toggle_jitter(World& world, const Replica& replica, const DeviceQueue& queue, uint64_t seed, int bits);

}  // namespace lockstep
