#pragma once

#include "lockstep/data/format.hpp"
#include "lockstep/evaluate/new_data.hpp"

namespace lockstep {

/// Collective: opens `given` as the run's training data was opened, and checks it against the model.
/// The model is then made to take it as it comes, in bytes or in floats. The samples are given as `train`.
DataSets open_new_data(const Environment& environment, const RunChoice& choice, SavedRun& saved, const NewData& given,
                       SourceUse use);

/// The format that `path` is read in.
const Format& format_of_new_data(const SavedRun& saved, const std::filesystem::path& path);

}  // namespace lockstep
