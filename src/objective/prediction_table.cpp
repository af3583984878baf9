#include "lockstep/objective/prediction_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lockstep/data/encoding.hpp"

namespace lockstep {

LabelUnits::LabelUnits(const Encoding& encoding) : offset_(encoding.target_offset), scale_(encoding.target_scale) {}

// Otherwise, rounding to float32 costs about a millionth of the label's deviation, as the model's own rounding does.
bool LabelUnits::need_doubles() const { return std::abs(offset_) > 16 * scale_ || scale_ > 1e30; }

PredictionCell LabelUnits::cell_of(float output) const {
  const double value = value_of(output);
  if (!need_doubles() || !std::isfinite(value)) return number_cell(static_cast<float>(value));
  // The model's own six digits are of the label's deviation, and any further ones are noise.
  const int decimals = std::max(0, 5 - static_cast<int>(std::floor(std::log10(scale_))));
  return {.text = fmt::format("{:.{}f}", value, decimals)};
}

PredictionCell number_cell(float number) { return {.text = std::isfinite(number) ? fmt::format("{}", number) : "NaN"}; }

std::vector<std::string> numbered_columns(const std::string& stem, int64_t count) {
  std::vector<std::string> columns;
  columns.reserve(count);
  for (int64_t i = 0; i < count; ++i) columns.push_back(fmt::format("{}_{}", stem, i));
  return columns;
}

}  // namespace lockstep
