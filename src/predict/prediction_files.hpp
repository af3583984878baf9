#pragma once

#include <string>
#include <vector>

#include "lockstep/data/open_data.hpp"
#include "lockstep/objective/prediction_table.hpp"

namespace lockstep {

struct Predictions {
  Shape shape;                     ///< Of one sample's outputs.
  std::vector<float> outputs;      ///< Sample by sample, as the model gives them.
  std::vector<std::string> files;  ///< One for each sample, if each is a file.
  std::vector<KeptColumn> kept;

  int64_t samples() const { return std::ssize(outputs) / element_count(shape); }
};

/// Refuses a kept column whose name another column of the table has.
void check_kept_names(const Predictions& predictions, const PredictionTable& table);

/// Whether a kept cell is more to a spreadsheet than a key like @ann or +49 30 123, and so cannot stay as it is.
bool runs_as_formula(std::string_view cell);

/// Float32, or float64 for labels so far from 0 that float32 would blur them.
std::string to_npy(const Predictions& predictions, const LabelUnits& units);

/// A header, and a row for each sample.
std::string to_csv(const Predictions& predictions, const PredictionTable& table);

}  // namespace lockstep
