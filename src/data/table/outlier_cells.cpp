#include "data/table/outlier_cells.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <ranges>

#include "data/pipeline/outliers.hpp"

namespace lockstep {
namespace {

double& cell_of(Table& table, int64_t row, size_t column) {
  return table.values[(row * table.columns.size()) + column];
}

std::vector<FarthestValues> farthest_by_column(const Table& table, std::span<const int64_t> rows) {
  std::vector<Centre> centres(table.columns.size());
  for (size_t column = 0; column < centres.size(); ++column) {
    for (size_t i = 0; i < rows.size() && !centres[column].is_settled(); ++i) {
      if (const double value = table.row(rows[i])[column]; !std::isnan(value)) centres[column].add(value);
    }
  }
  std::vector<FarthestValues> farthest(centres.size());
  for (const int64_t row : rows) {
    const std::span<const double> values = table.row(row);
    for (size_t column = 0; column < values.size(); ++column) {
      const double value = values[column];
      farthest[column].add({.id = row, .value = value, .distance = std::abs(value - centres[column].value())});
    }
  }
  return farthest;
}

void clip(Table& table, std::span<const int64_t> rows, size_t column, std::span<const FarValue> outliers) {
  for (const FarValue& one : outliers) cell_of(table, one.id, column) = std::numeric_limits<double>::quiet_NaN();
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -lowest;
  for (const int64_t row : rows) {
    lowest = std::fmin(lowest, cell_of(table, row, column));
    highest = std::fmax(highest, cell_of(table, row, column));
  }
  for (const FarValue& one : outliers) cell_of(table, one.id, column) = std::clamp(one.value, lowest, highest);
}

// Whether these rows, and no others, have some category.
bool a_category_sets_apart(const Table& table, std::span<const int64_t> rows, std::span<const FarValue> apart) {
  for (size_t column = 0; column + 1 < table.columns.size(); ++column) {
    if (table.columns[column].kind != ColumnKind::category) continue;
    const auto shares = [&](int64_t row) { return table.row(row)[column] == table.row(apart.front().id)[column]; };
    if (std::ranges::all_of(apart, shares, &FarValue::id) && std::ranges::count_if(rows, shares) == std::ssize(apart))
      return true;
  }
  return false;
}

std::vector<int64_t> training_rows(const Table& table, std::span<const int64_t> held_out) {
  std::vector<int64_t> rows;
  std::ranges::set_difference(std::views::iota(int64_t{0}, std::ssize(table.lines)), held_out,
                              std::back_inserter(rows));
  return rows;
}

Notice warn_of_clipped(const Table& table, size_t column, std::span<const FarValue> outliers) {
  const FarValue& first = outliers.front();
  return {.text = fmt::format("{}: {} is over 100 times as far out as the column's other values, so training takes it "
                              "for {}{}.\n  Correct it if it is a typing error.",
                              table.describe_cell(table.lines[first.id], table.columns[column]), first.value,
                              table.row(first.id)[column],
                              outliers.size() > 1 ? fmt::format(", and clips {} more", outliers.size() - 1) : ""),
          .warning = true};
}

}  // namespace

std::vector<Feature> fit_despite_outliers(Table& table, std::span<const int64_t> held_out,
                                          std::vector<Notice>& warnings) {
  const std::vector<int64_t> rows = training_rows(table, held_out);
  const std::vector<FarthestValues> farthest = farthest_by_column(table, rows);
  const size_t label = table.columns.size() - 1;
  for (size_t column = 0; column <= label; ++column) {
    const std::span<const FarValue> outliers = farthest[column].outliers_among(std::ssize(rows));
    if (table.columns[column].kind != ColumnKind::number || outliers.empty()) continue;
    if (column == label && farthest[label].may_be_explained(outliers.size()) &&
        a_category_sets_apart(table, rows, outliers))
      continue;
    clip(table, rows, column, outliers);
    if (column != label) warnings.push_back(warn_of_clipped(table, column, outliers));
  }
  std::vector<Feature> features = fit_features(table, held_out);
  for (const FarValue& one : farthest[label].outliers_among(std::ssize(rows)))
    cell_of(table, one.id, label) = one.value;
  return features;
}

}  // namespace lockstep
