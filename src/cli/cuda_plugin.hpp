#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep {

/// Local: which of the plugin, the driver and a GPU is missing, as a clause: "no NVIDIA driver is installed (...)".
/// NVIDIA's large libraries are loaded only once the driver has shown a GPU. If one of them cannot be used, this
/// throws: whoever has a GPU and the plugin would not want the CPU.
std::optional<std::string> why_no_cuda();

/// Local: each of NVIDIA's libraries with its folder. Only for when `why_no_cuda` gives no reason.
std::vector<std::string> cuda_libraries();

/// Collective: a GPU for each rank. If any rank has none of its own, all throw a `SharedError` that says why.
/// `world` must outlive the device.
Device open_cuda_device(World& world, const BackendOptions& backend, const CommunicatorOptions& communicator);

}  // namespace lockstep
