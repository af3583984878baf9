#pragma once

#include "guard/state.hpp"
#include "lockstep/guard/guards.hpp"

namespace lockstep::guard {

GuardEvents compare_replicas(const Run& run, const ReplicaHashes& hashes);

}  // namespace lockstep::guard
