#pragma once

// Data whose labels are all `loss.ignore_index`.

#include <optional>
#include <string>

#include "lockstep/setup/options.hpp"

namespace lockstep {

/// A sentence that says so, if that is the case.
std::optional<std::string> describe_missing_targets(const Dataset& data);

/// Refuses such training data. Such evaluation data, which a holdout may draw by chance, is dropped with a warning.
void check_has_targets(DataSets& data, const TrainOptions& train);

}  // namespace lockstep
