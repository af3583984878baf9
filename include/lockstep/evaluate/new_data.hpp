#pragma once

// A trained model at work on data that its config does not name. Both commands are collective.

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

struct NewData {
  std::string path;
  std::optional<std::string> labels;  ///< For arrays, whose labels are in a file of their own.
  std::vector<std::string> keep;      ///< The columns to copy beside the predictions.
};

EvalEvent evaluate_new_data(const Environment& environment, const RunChoice& choice, const NewData& data);

/// Writes `out`: the model's outputs if it is a .npy file, or a row for each sample if it is a .csv file.
void predict_to_file(const Environment& environment, const RunChoice& choice, const NewData& given,
                     const std::filesystem::path& out);

}  // namespace lockstep
