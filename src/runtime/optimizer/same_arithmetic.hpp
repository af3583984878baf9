#pragma once

#include "lockstep/comm/world.hpp"
#include "lockstep/device/backend.hpp"
#include "runtime/step/training_step.hpp"

namespace lockstep {

/// Collective. A fused update gives the same bits on any processor, but the sums and products of a formula do not. So
/// this refuses ranks that would compute one formula on different kinds of processor, and drift apart.
void check_same_arithmetic(World& world, const Backend& backend, const TrainingStep& step);

}  // namespace lockstep
