#include "predict/prediction_files.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

std::string quoted_if_needed(const std::string& text) {
  if (text.find_first_of(",;\"\n\r") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not. An apostrophe makes it text.
std::string text_cell(const std::string& text) {
  const bool plain_number = text.size() > 1 && text.find_first_not_of("0123456789.", 1) == std::string::npos &&
                            (text[0] == '-' || text[0] == '+');
  const bool like_formula =
      text.find_first_of("=+-@") == text.find_first_not_of(" \n") && !text.empty() && !plain_number;
  return quoted_if_needed((like_formula ? "'" : "") + printable(text));
}

std::string kept_cell(const std::string& text) { return quoted_if_needed(runs_as_formula(text) ? "'" + text : text); }

double value_of(const Predictions& predictions, float output) {
  return predictions.offset + (predictions.scale * output);
}

/// Otherwise, rounding to float32 costs about a millionth of the label's deviation, as the model's own rounding does.
bool needs_doubles(const Predictions& predictions) {
  return std::abs(predictions.offset) > 16 * predictions.scale || predictions.scale > 1e30;
}

template <typename Number>
void append_values(std::string& file, const Predictions& predictions) {
  file.reserve(file.size() + (predictions.outputs.size() * sizeof(Number)));
  for (const float output : predictions.outputs) {
    const auto value = static_cast<Number>(value_of(predictions, output));
    file.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

float sigmoid(float score) { return 1 / (1 + std::exp(-score)); }

class CsvRows {
 public:
  explicit CsvRows(const Predictions& predictions)
      : predictions_(predictions), targets_(predictions.targets), outputs_(element_count(predictions.shape)) {
    const bool yes_or_no = targets_.probabilities && outputs_ == 1;
    const size_t classes = targets_.wants_classes() ? outputs_ : (yes_or_no ? 2 : 0);
    const std::vector<std::string>& known = predictions.class_names;
    for (size_t i = 0; i < classes; ++i) {
      // A model may have more outputs than its data has classes.
      names_.push_back(i < known.size() ? known[i] : fmt::format("{}{}", known.empty() ? "" : "unused_", i));
      cells_.push_back(text_cell(names_.back()));
    }
  }

  std::vector<std::string> columns() const {
    std::vector<std::string> columns;
    const bool single = !names_.empty() || outputs_ == 1;
    if (single) columns.emplace_back("prediction");
    for (const std::string& name : names_) columns.push_back(text_cell("p_" + name));
    for (size_t i = 0; !single && i < outputs_; ++i) columns.push_back(fmt::format("prediction_{}", i));
    for (size_t i = 0; !single && targets_.probabilities && i < outputs_; ++i)
      columns.push_back(fmt::format("p_{}", i));
    return columns;
  }

  std::string row(std::span<const float> outputs) const {
    if (targets_.wants_quantities()) return row_of_values(outputs);
    std::vector<float> numbers(outputs.begin(), outputs.end());
    if (targets_.wants_classes()) {
      softmax(numbers);
    } else {
      std::ranges::transform(numbers, numbers.begin(), sigmoid);
    }
    std::string text;
    if (!names_.empty()) {
      if (targets_.probabilities) numbers.insert(numbers.begin(), sigmoid(-outputs.front()));
      const size_t best =
          targets_.probabilities ? size_t{outputs.front() > 0} : std::ranges::max_element(outputs) - outputs.begin();
      text = (std::isnan(numbers.front()) ? "" : cells_[best]) + ',';
    } else if (targets_.probabilities) {
      for (const float score : outputs) text += score > 0 ? "1," : "0,";
    }
    for (const float number : numbers) text += std::isfinite(number) ? fmt::format("{},", number) : "NaN,";
    text.pop_back();
    return text;
  }

 private:
  std::string row_of_values(std::span<const float> outputs) const {
    // The model's own six digits are of the label's deviation, and any further ones are noise.
    const int decimals = std::max(0, 5 - static_cast<int>(std::floor(std::log10(predictions_.scale))));
    std::string text;
    for (const float output : outputs) {
      const double value = value_of(predictions_, output);
      if (!std::isfinite(value)) {
        text += "NaN,";
      } else {
        text += needs_doubles(predictions_) ? fmt::format("{:.{}f},", value, decimals)
                                            : fmt::format("{},", static_cast<float>(value));
      }
    }
    text.pop_back();
    return text;
  }

  static void softmax(std::span<float> scores) {
    const float highest = std::ranges::max(scores);
    double sum = 0;
    for (float& score : scores) sum += score = std::exp(score - highest);
    for (float& score : scores) score = static_cast<float>(score / sum);
  }

  const Predictions& predictions_;
  TargetRequest targets_;
  size_t outputs_;
  std::vector<std::string> names_;  ///< Of the classes, if the prediction is one.
  std::vector<std::string> cells_;  ///< The same, as they are written.
};

}  // namespace

void check_kept_names(const Predictions& predictions) {
  std::vector<std::string> columns = CsvRows(predictions).columns();
  for (const KeptColumn& column : predictions.kept) {
    if (std::ranges::count(columns, kept_cell(column.name)) > 0) {
      refuse(
          "with --keep, the predictions would have two columns called {}.\n  Keep it once, or rename it in the input.",
          quote(column.name));
    }
    columns.push_back(kept_cell(column.name));
  }
}

bool runs_as_formula(std::string_view cell) {
  cell.remove_prefix(std::min(cell.find_first_not_of(" \t\r\n"), cell.size()));
  // After a sign or an @, only a function's call or a link to another program can do harm, and both have a name.
  const bool has_name = std::ranges::any_of(cell, [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; });
  return cell.starts_with('=') ||
         (cell.find_first_of("+-@") == 0 && has_name && cell.find_first_of("(|!") != std::string_view::npos);
}

std::string to_npy(const Predictions& predictions) {
  constexpr size_t prefix_bytes = 10;
  constexpr size_t alignment = 64;
  std::string dict =
      fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({},), }}", needs_doubles(predictions) ? 8 : 4,
                  fmt::join(batched(predictions.samples(), predictions.shape), ", "));
  dict.resize(round_up(prefix_bytes + dict.size() + 1, alignment) - prefix_bytes - 1, ' ');
  dict += '\n';
  std::string file = "\x93NUMPY" +
                     std::string{1, 0, static_cast<char>(dict.size() % 256), static_cast<char>(dict.size() / 256)} +
                     dict;
  (needs_doubles(predictions) ? append_values<double> : append_values<float>)(file, predictions);
  return file;
}

std::string to_csv(const Predictions& predictions) {
  const CsvRows rows(predictions);
  const int64_t width = element_count(predictions.shape);
  std::string text;
  for (const KeptColumn& column : predictions.kept) text += kept_cell(column.name) + ',';
  text += fmt::format("{}{}\n", fmt::join(rows.columns(), ","), predictions.files.empty() ? "" : ",file");
  for (int64_t sample = 0; sample < predictions.samples(); ++sample) {
    for (const KeptColumn& column : predictions.kept) text += kept_cell(column.cells.at(sample)) + ',';
    text += rows.row(std::span(predictions.outputs).subspan(sample * width, width));
    if (!predictions.files.empty()) text += ',' + text_cell(predictions.files[sample]);
    text += '\n';
  }
  return text;
}

}  // namespace lockstep
