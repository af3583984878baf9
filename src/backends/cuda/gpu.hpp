#pragma once

// Which GPU a rank takes. Nothing here creates a context, so a GPU that is not taken is left untouched.

#include <optional>
#include <string>

#include "lockstep/comm/world.hpp"

namespace lockstep::cuda {

/// "GPU 0: NVIDIA H100 80GB HBM3, 79.1 GiB, PCI 0000:1b:00"
std::string describe_gpu(int device);
/// "NVIDIA H200"
std::string model_of_gpu(int device);

/// Why none of the visible GPUs can be used, if none can.
std::optional<std::string> why_no_usable_gpu();

/// Collective: the number of this rank's GPU among those that it sees. Refuses two ranks on one GPU.
int choose_gpu(World& world);

}  // namespace lockstep::cuda
