#pragma once

#include <chrono>

#include "runtime/optimizer/updater.hpp"
#include "runtime/step/program.hpp"

namespace lockstep {

using Clock = std::chrono::steady_clock;

struct StepShape {
  int64_t global_samples = 0;
  const float* poison = nullptr;  ///< For a drill: a NaN on the device, to be copied into this rank's gradient.
};

/// This rank's whole step, from the input on the device to the updated weights.
/// The time that the host spends waiting for other ranks is added to `waited`.
Program build_step(Resources& resources, const TrainingBuffers& buffers, const Updater& updater, const StepShape& shape,
                   Clock::duration& waited);

}  // namespace lockstep
