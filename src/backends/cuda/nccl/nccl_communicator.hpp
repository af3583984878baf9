#pragma once

#include <memory>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep::cuda {

/// Collective, once each rank has opened its GPU. A single rank has nothing to sum, and starts NCCL only if
/// LOCKSTEP_FORCE_NCCL is set. It then has NCCL send every value to itself, so that one GPU can check this path.
std::unique_ptr<Communicator> make_nccl_communicator(World& world, const CommunicatorOptions& options);

}  // namespace lockstep::cuda
