#pragma once

#include "lockstep/comm/world.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/runtime/profile.hpp"
#include "lockstep/train/run_logger.hpp"

namespace lockstep {

/// Collective: an empty profile, whose clock starts at the same moment on all ranks.
Profile start_profile(World& world);

/// Collective: writes every rank's spans to trace.json in the run folder, and shows the leader's times.
void report_profile(World& world, const Profile& profile, const RunLogger& logger, Listener& terminal);

}  // namespace lockstep
