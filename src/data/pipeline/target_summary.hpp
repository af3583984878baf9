#pragma once

#include "lockstep/data/dataset.hpp"

namespace lockstep {

/// Reads the targets of the dataset's representative samples. Refuses a probability outside 0 to 1.
TargetSummary summarize_targets(const Dataset& dataset);

/// If the sample is one of the summary's outliers, brings its finite values within the reach of the others.
void clip_if_outlier(const TargetSummary& summary, int64_t id, std::span<float> target);

}  // namespace lockstep
