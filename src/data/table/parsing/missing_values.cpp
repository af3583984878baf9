#include "data/table/parsing/missing_values.hpp"

#include <algorithm>
#include <cmath>

#include "data/table/parsing/words.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

int64_t count_missing(const Table& table, size_t row) {
  const std::span<const double> values = table.row(row);
  int64_t count = 0;
  for (size_t i = 0; i < values.size(); ++i)
    count += std::isnan(values[i]) && table.columns[i].kind != ColumnKind::empty ? 1 : 0;
  return count;
}

std::string describe_first_missing(const Table& table, size_t row) {
  const Column* first = nullptr;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (!std::isnan(table.row(row)[i]) || column.kind == ColumnKind::empty) continue;
    if (first == nullptr || column.place < first->place) first = &column;
  }
  return fmt::format("line {}, column {}", table.lines[row], excerpt(first->name));
}

/// NA may be North America, or Namibia.
std::string advise_on_markers(const Table& table) {
  for (const Column& column : table.columns) {
    if (column.kind != ColumnKind::category || column.markers.empty()) continue;
    const std::string& marker = column.markers.front();
    if (std::ranges::count(column.categories, category_key(marker, false), &Category::key) > 0) continue;
    return fmt::format("\n  If {} is a category of the column {}, list that column under \"categorical\".",
                       excerpt(marker), excerpt(column.name));
  }
  return "";
}

/// Counts again what is left of each category, and forgets those of which nothing is.
void recount_categories(Table& table) {
  const size_t width = table.columns.size();
  for (size_t i = 0; i < width; ++i) {
    std::vector<Category>& categories = table.columns[i].categories;
    if (categories.empty()) continue;
    for (Category& category : categories) category.count = 0;
    for (size_t at = i; at < table.values.size(); at += width) {
      if (!std::isnan(table.values[at])) ++categories[static_cast<size_t>(table.values[at])].count;
    }
    std::vector<double> indices;
    indices.reserve(categories.size());
    double kept = 0;
    for (const Category& category : categories) indices.push_back(category.count > 0 ? kept++ : 0);
    if (std::erase_if(categories, [](const Category& category) { return category.count == 0; }) == 0) continue;
    for (size_t at = i; at < table.values.size(); at += width) {
      if (!std::isnan(table.values[at])) table.values[at] = indices[static_cast<size_t>(table.values[at])];
    }
  }
}

}  // namespace

MissingValues apply_missing_policy(Table& table, MissingPolicy policy, SourceUse use) {
  const size_t width = table.columns.size();
  const bool may_drop = use != SourceUse::predict;
  MissingValues found;
  int64_t cells = 0;
  int64_t rows_with_any = 0;
  size_t kept = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (const int64_t count = count_missing(table, row); count > 0) {
      if (cells == 0) found.first = describe_first_missing(table, row);
      cells += count;
      ++rows_with_any;
      if (may_drop && (policy == MissingPolicy::drop || std::isnan(table.row(row).back()))) continue;
      found.filled_cells += count;
    }
    if (kept < row) std::ranges::copy(table.row(row), table.values.begin() + (kept * width));
    table.lines[kept++] = table.lines[row];
  }
  if (cells > 0 && policy == MissingPolicy::error) {
    refuse("{} has {} in {}. The first is in {}.\n  {}{}", table.file, count_of(cells, "missing value"),
           count_of(rows_with_any, "row"), found.first,
           may_drop ? "Set \"missing\" to \"drop\" to leave those rows out, or to \"impute\" to fill the values in."
                    : "To fill them in and predict every row, add --set data.train.missing=impute.",
           may_drop ? advise_on_markers(table) : "");
  }
  if (kept == 0) {
    refuse(
        "{}: every row has a missing value, so none is left. The first is in {}.\n"
        "  List the columns that are mostly empty under \"ignore\", or set \"missing\" to \"impute\".",
        table.file, found.first);
  }
  found.dropped_rows = static_cast<int64_t>(table.rows() - kept);
  table.lines.resize(kept);
  table.values.resize(kept * width);
  if (found.dropped_rows > 0) recount_categories(table);
  return found;
}

}  // namespace lockstep
