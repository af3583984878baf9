#include "predict/prediction_files.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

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

template <typename Number>
void append_values(std::string& file, const Predictions& predictions, const LabelUnits& units) {
  file.reserve(file.size() + (predictions.outputs.size() * sizeof(Number)));
  for (const float output : predictions.outputs) {
    const auto value = static_cast<Number>(units.value_of(output));
    file.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

std::vector<std::string> column_cells(const PredictionTable& table) {
  std::vector<std::string> cells(table.columns.size());
  std::ranges::transform(table.columns, cells.begin(), text_cell);
  return cells;
}

}  // namespace

void check_kept_names(const Predictions& predictions, const PredictionTable& table) {
  std::vector<std::string> columns = column_cells(table);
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

std::string to_npy(const Predictions& predictions, const LabelUnits& units) {
  constexpr size_t prefix_bytes = 10;
  constexpr size_t alignment = 64;
  std::string dict =
      fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({},), }}", units.need_doubles() ? 8 : 4,
                  fmt::join(batched(predictions.samples(), predictions.shape), ", "));
  dict.resize(round_up(prefix_bytes + dict.size() + 1, alignment) - prefix_bytes - 1, ' ');
  dict += '\n';
  std::string file = "\x93NUMPY" +
                     std::string{1, 0, static_cast<char>(dict.size() % 256), static_cast<char>(dict.size() / 256)} +
                     dict;
  (units.need_doubles() ? append_values<double> : append_values<float>)(file, predictions, units);
  return file;
}

std::string to_csv(const Predictions& predictions, const PredictionTable& table) {
  const int64_t width = element_count(predictions.shape);
  std::string text;
  for (const KeptColumn& column : predictions.kept) text += kept_cell(column.name) + ',';
  text += fmt::format("{}{}\n", fmt::join(column_cells(table), ","), predictions.files.empty() ? "" : ",file");
  for (int64_t sample = 0; sample < predictions.samples(); ++sample) {
    for (const KeptColumn& column : predictions.kept) text += kept_cell(column.cells.at(sample)) + ',';
    for (const PredictionCell& cell : table.row(std::span(predictions.outputs).subspan(sample * width, width))) {
      text += (cell.is_name ? text_cell(cell.text) : cell.text) + ',';
    }
    text.pop_back();
    if (!predictions.files.empty()) text += ',' + text_cell(predictions.files[sample]);
    text += '\n';
  }
  return text;
}

}  // namespace lockstep
