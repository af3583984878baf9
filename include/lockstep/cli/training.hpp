#pragma once

#include <functional>

#include "lockstep/train/train.hpp"

namespace lockstep {

/// All that `lockstep train` does: joins the job, trains, and prints progress and errors.
ExitCode run_training(const std::function<RunOptions()>& load_options, const TrainRequest& request);

}  // namespace lockstep
