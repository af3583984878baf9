#pragma once

// Ranks that differ in config or data would average gradients of different problems, and nothing would show it.
// Each check is collective, and refuses by naming a rank and what it holds.

#include <map>
#include <string>

#include "lockstep/comm/world.hpp"

namespace lockstep {

/// `config` is JSON. Paths may differ from host to host.
void require_same_config(World& world, const std::string& config);

void require_same_data(World& world, const std::map<std::string, uint64_t>& fingerprints);

}  // namespace lockstep
