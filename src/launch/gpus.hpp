#pragma once

namespace lockstep {

/// The GPUs that NVIDIA's driver shows this process, or 0 without a driver.
int count_gpus();

}  // namespace lockstep
