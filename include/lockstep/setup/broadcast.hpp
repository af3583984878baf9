#pragma once

// Only the leader reads the run folder. These collectives give every rank what it found.

#include <functional>
#include <optional>

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/checkpoint/recovery_state.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep {

/// Runs `work` on the leader alone. If it fails, all ranks fail.
void on_leader(World& world, std::string_view purpose, const std::function<void()>& work);

void broadcast(World& world, std::vector<HostTensor>& tensors);
/// All but their values, which `Runtime::set_weights` sends straight to each rank's device.
void broadcast(World& world, StateDict& tensors);
/// The step, the tensors, the config, the state, and what is known of the data.
void broadcast(World& world, std::optional<Checkpoint>& checkpoint);
void broadcast(World& world, RecoveryState& recovery);

}  // namespace lockstep
