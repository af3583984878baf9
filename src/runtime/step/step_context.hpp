#pragma once

#include "runtime/step/training_step.hpp"

namespace lockstep {

/// What a `Runtime` lends to its `Executor`.
struct StepContext {
  World& world;
  Device& device;
  const DeviceQueue& queue;
  Feeder& feeder;
  const TrainingStep& step;
};

}  // namespace lockstep
