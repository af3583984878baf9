#pragma once

// A run that goes on with fewer ranks keeps the passes that it had with the most, so that neither a device's memory nor
// a batch norm sees a change. Its checkpoints record that number of ranks.

#include <string>

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// Has a job of `ranks` keep the passes of a job of `full_ranks`, if that is more.
void keep_passes_of(int full_ranks, int ranks, TrainOptions& train);

/// What `saved` records, or 1 if the user has since chosen another `train.micro_batch`.
int full_ranks_in(const Checkpoint& saved, const TrainOptions& train);

/// A checkpoint's `state` with that record.
std::string with_full_ranks(const std::string& state, int ranks, const TrainOptions& train);

}  // namespace lockstep
