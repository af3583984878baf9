#include "data/table/column_checks.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/table/parsing/numbers.hpp"
#include "data/table/parsing/words.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr size_t category_limit = 1000;
/// Up to this many are a plausible choice, even if they are like "36 months".
constexpr int64_t few_categories = 20;
constexpr std::string_view decimal_digits = "0123456789";

size_t count_digit_runs(std::string_view text) {
  size_t runs = 0;
  for (size_t at = text.find_first_of(decimal_digits); at != std::string_view::npos; ++runs) {
    at = text.find_first_of(decimal_digits, text.find_first_not_of(decimal_digits, at));
  }
  return runs;
}

/// 31/01/2024, 31 Jan 2024, Jan 31, 2024, 2024-01, 12:30 or 2 days 12:30:00.
bool looks_like_date(const Category& category) {
  constexpr auto months = std::to_array<std::string_view>(
      {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"});
  const std::string& text = category.key;
  const size_t runs = count_digit_runs(text);
  if (runs < 2 || text.size() > 32) return false;
  const size_t colon = text.find(':');
  // Unlike the allele A*01:01:01.
  const size_t before_hour = std::string_view(text).substr(0, colon).find_last_not_of(decimal_digits);
  const bool has_clock = colon != std::string::npos && (before_hour == std::string::npos || text[before_hour] == ' ');
  const bool is_month = text.size() == 7 && text[4] == '-' && parse_date(text + "-01");
  if (is_month || (has_clock && runs >= 3)) return true;
  if (text.find_first_not_of("0123456789/.-: ") == std::string::npos) return runs >= 3 || colon != std::string::npos;
  const std::string lower = fold(text);
  return std::ranges::any_of(months, [&](std::string_view month) { return lower.find(month) != std::string::npos; });
}

/// 12, or 12.5 kg.
bool looks_like_quantity(const Category& category) {
  const std::string_view text = category.key;
  const size_t last_digit = text.find_last_of(decimal_digits);
  return last_digit != std::string_view::npos && parse_number(text.substr(0, last_digit + 1));
}

/// CHF 12.50, R$ 12.5, [12.5] or np.float64(12.5), but no name like Golf 1.6 or E11.9.
bool looks_like_wrapped_number(const Category& category) {
  const std::string_view name = category.name;
  const std::string_view text = name.substr(0, name.find_last_not_of(")]'\"") + 1);
  const size_t start = text.find_last_not_of("0123456789.,-") + 1;
  const std::string_view prefix = trim(text.substr(0, start));
  const std::optional<Number> number = parse_number(text.substr(start));
  if (prefix.empty() || !number || number->mark == Mark::none) return false;
  const bool is_code = prefix.size() == 3 && std::ranges::all_of(prefix, [](char c) { return c >= 'A' && c <= 'Z'; });
  const bool has_cents = text.find_last_of(".,") + 3 == text.size();
  return (is_code && has_cents) || std::string_view("(['\"$").find(prefix.back()) != std::string_view::npos;
}

/// An example, if many of the categories, and most, are of this kind.
const Category* find_prevalent(const Column& column, bool (*is_of_kind)(const Category&)) {
  const int64_t count = std::ranges::count_if(column.categories, is_of_kind);
  if (count <= few_categories || 2 * count <= std::ssize(column.categories)) return nullptr;
  return &*std::ranges::find_if(column.categories, is_of_kind);
}

/// As where most values are "unknown".
bool is_numbers_but_for_a_word(const Column& column) {
  constexpr int64_t fewest_numbers = 10;
  const int64_t words =
      std::ranges::count_if(column.categories, [](const Category& category) { return !parse_number(category.key); });
  return words == 1 && std::ssize(column.categories) > fewest_numbers;
}

bool is_named_like_id(const std::string& name) {
  const std::string key = fold(name);
  return key == "id" || key == "index" || key == "key" || key.starts_with("unnamed") || key.ends_with("_id") ||
         key.ends_with(" id") || name.ends_with("Id") || name.ends_with("ID");
}

}  // namespace

std::optional<Objection> objection_to_categories(const Column& column) {
  const std::string values = count_of(std::ssize(column.categories), "different value");
  if (const Category* date = find_prevalent(column, looks_like_date)) {
    return Objection{.finding = fmt::format("has {} that look like dates or times, such as {} in line {}", values,
                                            excerpt(date->name), date->line),
                     .advice = "Write them like 2024-01-31 or 2024-01-31 12:30, which is read as a number."};
  }
  if (find_prevalent(column, looks_like_quantity) != nullptr ||
      find_prevalent(column, looks_like_wrapped_number) != nullptr || is_numbers_but_for_a_word(column)) {
    const Category& word = *std::ranges::max_element(column.categories, {}, [](const Category& category) {
      return std::tuple(!parse_number(category.key), category.count, -category.line);
    });
    return Objection{.finding = fmt::format("has {} that look like numbers, but {} in line {} is not one", values,
                                            excerpt(word.name), word.line),
                     .advice = "Write numbers without units, and leave a missing one empty."};
  }
  if (column.categories.size() <= category_limit) return std::nullopt;
  return Objection{.finding = fmt::format("has {}, such as {}, as free text or an id would", values,
                                          excerpt(column.categories.front().name)),
                   .advice = "Each would become an input of its own."};
}

bool is_written_as_quantities(const Column& column) {
  // A sentence may end in a number, or hold a time.
  const auto is_short = [](const Category& category) { return category.key.size() <= 32; };
  if (2 * std::ranges::count_if(column.categories, is_short) <= std::ssize(column.categories)) return false;
  return std::ranges::any_of(std::array{looks_like_date, looks_like_quantity, looks_like_wrapped_number},
                             [&](auto kind) { return find_prevalent(column, kind) != nullptr; });
}

bool looks_like_row_id(const Table& table, size_t column) {
  constexpr size_t fewest_rows = 10;
  const size_t rows = table.rows();
  const Column& about = table.columns[column];
  if (rows < fewest_rows) return false;
  if (about.kind == ColumnKind::category) return 10 * about.categories.size() > 9 * rows;
  if (about.kind != ColumnKind::number) return false;

  // A glance at the first rows spares nearly every column the sort.
  std::vector<double> values;
  for (const size_t count : {std::min<size_t>(rows, 200), rows}) {
    values.clear();
    for (size_t row = 0; row < count; ++row) values.push_back(table.row(row)[column]);
    std::erase_if(values, [](double value) { return std::isnan(value); });
    if (10 * (count - values.size()) >= rows) return false;
    if (values.empty()) continue;
    if (std::ranges::any_of(values, [](double value) { return value != std::floor(value); })) return false;
    const bool in_order = std::ranges::is_sorted(values);
    if (!in_order) std::ranges::sort(values);
    if (std::ranges::adjacent_find(values) != values.end()) return false;
    const bool dense = values.back() - values.front() < 1.25 * static_cast<double>(rows);
    if (!in_order && !dense && !is_named_like_id(about.name)) return false;
    const bool are_years = values.front() >= 1700 && values.back() <= 2100;
    if (are_years && count == rows && !is_named_like_id(about.name)) return false;
  }
  return true;
}

const Category* find_fractional_category(const Column& column) {
  const auto found = std::ranges::find_if(column.categories, [](const Category& category) {
    const std::optional<Number> number = parse_number(category.key);
    return number && number->value != std::floor(number->value);
  });
  return found != column.categories.end() ? &*found : nullptr;
}

}  // namespace lockstep
