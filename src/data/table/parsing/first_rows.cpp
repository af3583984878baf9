#include "data/table/parsing/first_rows.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "data/table/parsing/cells.hpp"

namespace lockstep {
namespace {

constexpr std::string_view likely_delimiters = "\t;,|";

/// The cells of one column that have a value.
struct ColumnSample {
  size_t cells = 0;
  size_t quantities = 0;
  size_t fractions = 0;
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -lowest;
  std::set<std::string_view> values;

  ColumnSample(std::span<const Record> rows, size_t place) {
    for (const Record& row : rows) {
      if (place >= row.cells.size() || stands_for_missing(row.cells[place])) continue;
      const std::string& cell = row.cells[place];
      const std::optional<Number> number = parse_number(cell);
      ++cells;
      quantities += is_quantity(cell) ? 1 : 0;
      fractions += number && number->mark != Mark::none ? 1 : 0;
      values.insert(cell);
      if (!number) continue;
      lowest = std::min(lowest, number->value);
      highest = std::max(highest, number->value);
    }
  }

  bool has_only_fractions() const { return cells > 0 && fractions == cells; }
};

/// Like the 0, 1, 2 that pandas writes for names, a run of years, or the wavelengths of a spectrum.
bool is_series(const Record& record, std::span<const size_t> places) {
  std::vector<double> numbers;
  for (const size_t place : places) {
    const std::optional<Number> number = place < record.cells.size() ? parse_number(record.cells[place]) : std::nullopt;
    if (!number) return false;
    numbers.push_back(number->value);
  }
  if (numbers.size() < 2 || numbers[0] == numbers[1]) return false;
  const double step = numbers[1] - numbers[0];
  if (numbers.size() == 2) return step == 1 && numbers[0] >= 1900 && numbers[0] <= 2100;
  constexpr size_t too_many_for_chance = 8;
  return std::ranges::adjacent_find(numbers, [&](double one, double next) {
           return numbers.size() < too_many_for_chance ? next - one != step : (next - one) * step <= 0;
         }) == numbers.end();
}

bool is_named_by_numbers(const Record& first, std::span<const Record> rows) {
  std::vector<size_t> places;
  for (size_t place = 0; place < first.cells.size(); ++place) {
    if (parse_number(first.cells[place])) places.push_back(place);
  }
  if (places.empty()) return false;
  const auto is_far_above = [&](size_t place) {
    constexpr size_t enough_for_range = 10;
    const ColumnSample column(rows, place);
    const Number number = *parse_number(first.cells[place]);
    return number.mark == Mark::none && column.has_only_fractions() && column.cells >= enough_for_range &&
           number.value > column.highest + (3 * (column.highest - column.lowest));
  };
  // As wavelengths are above their readings. One such number alone may be an outlier.
  if (places.size() > 1 && std::ranges::all_of(places, is_far_above)) return true;
  // pandas calls two columns 0 and 1.
  const auto is_its_place = [&](size_t place) { return first.cells[place] == std::to_string(place); };
  const auto is_over_fractions = [&](size_t place) { return ColumnSample(rows, place).has_only_fractions(); };
  if (places.size() == first.cells.size() && std::ranges::all_of(places, is_its_place) &&
      std::ranges::any_of(places, is_over_fractions))
    return true;
  const auto has_series = [&](const Record& record) { return is_series(record, places); };
  return has_series(first) && 10 * std::ranges::count_if(rows, has_series) < std::ssize(rows);
}

/// The first records as one delimiter splits them, without any titles.
struct Grid {
  std::vector<Record> rows;
  size_t width = 0;
  size_t ragged = 0;
  double fraction_of_quantities = 0;

  Grid(const TextContent& content, char delimiter) : rows(first_records(content, {.delimiter = delimiter})) {
    if (rows.empty()) return;
    const auto width_of = [&](const Record& row) { return delimiter == ' ' ? row.cells.size() : row.delimited; };
    std::vector<size_t> widths;
    std::ranges::transform(rows, std::back_inserter(widths), width_of);
    std::ranges::sort(widths);
    width = widths[widths.size() / 2];
    rows.erase(rows.begin(), std::ranges::find(rows, width, width_of));
    double cells = 0;
    for (const Record& row : rows) {
      ragged += width_of(row) != width ? 1 : 0;
      cells += static_cast<double>(std::ranges::count_if(row.cells, std::not_fn(stands_for_missing)));
      fraction_of_quantities += static_cast<double>(std::ranges::count_if(row.cells, is_quantity));
    }
    fraction_of_quantities /= std::max(cells, 1.0);
    if (2 * rows.size() < widths.size()) width = 0;
  }

  bool is_regular() const { return width > 1 && rows.size() > 1 && 10 * ragged <= rows.size(); }
  /// The first row may be a header.
  ColumnSample column(size_t place) const { return {std::span(rows).subspan(1), place}; }

  bool has_column_of_quantities() const {
    for (size_t place = 0; place < width; ++place) {
      if (const ColumnSample sample = column(place); 10 * sample.quantities > 9 * sample.cells) return true;
    }
    return false;
  }

  /// Lines that end in a full stop or the like, or whose cells are clauses.
  bool reads_like_prose() const {
    size_t sentences = 0;
    size_t spaces = 0;
    for (const Record& row : rows) {
      const std::string& last = row.cells.back();
      sentences += last.size() > 1 && last.find_last_of(".!?") == last.size() - 1 ? 1 : 0;
      for (const std::string& cell : row.cells) spaces += std::ranges::count(cell, ' ');
    }
    return 2 * sentences > rows.size() || spaces > width * rows.size();
  }

  /// As the lines of a log do.
  bool repeats_a_word() const {
    for (size_t place = 0; place < width; ++place) {
      if (const ColumnSample sample = column(place); sample.values.size() == 1 && sample.quantities == 0) return true;
    }
    return false;
  }
};

}  // namespace

bool is_row_of_data(const Record& first, std::span<const Record> rows) {
  if (is_named_by_numbers(first, rows)) return false;
  // Files that were joined end to end keep their headers.
  std::vector<Record> others;
  std::ranges::copy_if(rows, std::back_inserter(others), [&](const Record& row) { return row.cells != first.cells; });
  int for_data = 0;
  int for_names = 0;
  bool has_sentence = false;
  for (size_t place = 0; place < first.cells.size(); ++place) {
    const std::string& cell = first.cells[place];
    if (stands_for_missing(cell)) continue;
    const ColumnSample column(others, place);
    if (is_quantity(cell) && 2 * column.quantities >= column.cells) {
      for_data += 2;
    } else if (column.values.contains(cell)) {
      ++for_data;
    } else if (column.cells > 0 && column.quantities == column.cells) {
      return false;
    } else if (2 * column.values.size() <= column.cells) {
      ++for_names;
    } else {
      has_sentence = has_sentence || std::ranges::count(cell, ' ') >= 4;
    }
  }
  // As in a file of labelled texts. Alone, it may be a survey's question.
  if (has_sentence && for_names == 0) ++for_data;
  // One word alone may recur by design, as in a column "smoker" of "smoker" and "non-smoker".
  return for_data > std::max(for_names, 1);
}

bool is_aligned_by_spaces(const TextContent& content) {
  const Grid spaced(content, ' ');
  return spaced.is_regular() && std::ranges::all_of(likely_delimiters, [&](char delimiter) {
           const Grid other(content, delimiter);
           if (!other.is_regular()) return true;
           // A decimal comma, or a tab among the spaces, splits every line too.
           const bool fits_better = spaced.fraction_of_quantities > other.fraction_of_quantities ||
                                    (spaced.fraction_of_quantities == other.fraction_of_quantities && other.ragged > 0);
           return fits_better && spaced.fraction_of_quantities >= 0.75 && spaced.ragged == 0 &&
                  spaced.rows.size() >= other.rows.size();
         });
}

bool looks_like_table(const TextContent& content) {
  if (is_aligned_by_spaces(content)) {
    const Grid grid(content, ' ');
    return grid.has_column_of_quantities() &&
           (grid.fraction_of_quantities > 0.5 || !(grid.reads_like_prose() || grid.repeats_a_word()));
  }
  return std::ranges::any_of(likely_delimiters, [&](char delimiter) {
    const Grid grid(content, delimiter);
    if (!grid.is_regular()) return false;
    if (grid.width == 2) return grid.has_column_of_quantities() && !grid.reads_like_prose();
    return grid.has_column_of_quantities() || delimiter == '\t' || !grid.reads_like_prose();
  });
}

}  // namespace lockstep
