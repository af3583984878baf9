#pragma once

#include "backends/cuda/layout.hpp"
#include "lockstep/device/kernel.hpp"

namespace lockstep::cuda {

/// `kernel`, followed by a pass that adds its input 2, a value for each unit, to its output 0.
Kernel then_add_bias(Kernel kernel, const Units& output);

}  // namespace lockstep::cuda
