#pragma once

#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {

Kernel prepare_integer_reduce(const KernelRequest& request);

}  // namespace lockstep::cpu
