#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

struct Encoding;

struct PredictionCell {
  std::string text;
  bool is_name = false;  ///< It comes from the user's data, so a file may have to escape it. Others are numbers.
};

using PredictionRow = std::vector<PredictionCell>;

/// How `predict` writes a model's outputs as a table.
struct PredictionTable {
  std::vector<std::string> columns;
  /// From one sample's prediction.
  std::function<PredictionRow(std::span<const float>)> row;
};

/// Turns a model's outputs back into the units of the labels.
class LabelUnits {
 public:
  explicit LabelUnits(const Encoding& encoding);

  double value_of(float output) const { return offset_ + (scale_ * output); }
  /// Whether the labels lie so far from 0 that float32 would blur them.
  bool need_doubles() const;
  PredictionCell cell_of(float output) const;

 private:
  double offset_;
  double scale_;
};

/// The shortest text that reads back as `number`, or "NaN" if it is not finite.
PredictionCell number_cell(float number);

/// "p_0", "p_1", ... for the stem "p".
std::vector<std::string> numbered_columns(const std::string& stem, int64_t count);

}  // namespace lockstep
