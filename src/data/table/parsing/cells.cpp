#include "data/table/parsing/cells.hpp"

#include <algorithm>

#include "data/table/parsing/large_vector.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// Letter case counts here: "Na" is sodium, and "Nan" a name.
constexpr auto missing_words = std::to_array<std::string_view>(
    {"NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", "\\N", "?"});
constexpr auto placeholders =
    std::to_array<std::string_view>({"none", "null", "nan", "na", "n/a", "n.a.", "nat", "-", "--", ".", "–", "—"});
constexpr auto total_words =
    std::to_array<std::string_view>({"total", "totals", "grand total", "subtotal", "sum", "average", "mean", "summe",
                                     "gesamt", "gesamtergebnis", "totale"});

template <typename Words>
bool is_among(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

/// A program that has read -999 writes it as -999.0.
bool is_declared_missing(std::string_view text, const CsvOptions& options) {
  if (options.missing_values.empty()) return false;
  const std::optional<Number> number = parse_number(text);
  return std::ranges::any_of(options.missing_values, [&](const std::string& marker) {
    if (marker == text) return true;
    const std::optional<Number> marked = parse_number(marker);
    if (!number || !marked || number->unit != marked->unit || number->value != marked->value) return false;
    return number->mark < Mark::point_or_thousands;
  });
}

Form form_of_word(std::string_view word, const CsvOptions& options) {
  if (word.empty() || is_declared_missing(word, options)) return Form::missing;
  if (!options.missing_values.empty()) return Form::word;
  if (is_among(missing_words, word)) return Form::missing;
  return word.size() <= 4 && is_among(placeholders, fold(word)) ? Form::placeholder : Form::word;
}

struct Cell {
  Form form;
  double value;
};

Cell read_cell(std::string_view text, int64_t line, ScannedColumn& column, const CsvOptions& options) {
  if (!column.as_text && !is_declared_missing(text, options)) {
    if (const auto number = parse_number(text)) {
      if (number->value != 0) column.units[static_cast<size_t>(number->unit)].add(line, text);
      return {.form = static_cast<Form>(number->mark), .value = number->value};
    }
    if (const auto days = parse_date(text)) return {.form = Form::date, .value = *days};
  }
  const int32_t id = column.spellings.add(text);
  if (id == std::ssize(column.words)) column.words.push_back({.form = form_of_word(text, options), .line = line});
  ++column.words[id].count;
  return {.form = column.words[id].form, .value = static_cast<double>(id)};
}

void check_width(const RecordReader& reader, const Header& header, const std::string& file) {
  const size_t wanted = header.names().size();
  if (reader.cells().size() >= wanted && reader.width() <= wanted) return;
  const bool short_row = reader.cells().size() < wanted;
  const std::string_view delimiters = describe_delimiter(header.dialect().delimiter);
  refuse("{}, line {}: the row that starts with {} has {}, but {} has {}.\n  {}", file, reader.line(),
         excerpt(reader.cells().front()), count_of(short_row ? reader.cells().size() : reader.width(), "cell"),
         header.line() > 0 ? fmt::format("the header in line {}", header.line()) : "the first row", wanted,
         short_row
             ? "Complete the row, or remove it. If the file was cut short, get it again."
             : fmt::format(
                   "Put quotes around a cell that has {} in it, and give each column a name, one of row names too.",
                   delimiters));
}

/// `rows` is the text of all rows, in which a word that is only a category would occur again.
void check_for_totals(std::string_view first_cell, int64_t line, std::string_view rows, const std::string& file) {
  std::string word = fold(first_cell);
  word = trim(std::string_view(word).substr(0, word.find_first_of(":(")));
  if (!is_among(total_words, word) || rows.find(first_cell) != rows.rfind(first_cell)) return;
  refuse("{}, line {}: the last row starts with {}, so it seems to sum up the others.\n  Remove it.", file, line,
         excerpt(first_cell));
}

}  // namespace

bool stands_for_missing(std::string_view cell) { return cell.empty() || is_among(missing_words, cell); }

Cells scan_cells(const TextContent& content, const Header& header, std::vector<ScannedColumn> columns,
                 const CsvOptions& options) {
  RecordReader reader(content, header.dialect());
  for (size_t skipped = 0; skipped < header.records_above_rows(); ++skipped) reader.next();
  const std::string_view rows = reader.rest();

  Cells cells{.columns = std::move(columns)};
  const size_t most_rows = estimate_rows(rows, header.names().size());
  reserve_on_huge_pages(cells.lines, most_rows);
  reserve_on_huge_pages(cells.forms, most_rows * cells.columns.size());
  reserve_on_huge_pages(cells.values, most_rows * cells.columns.size());
  const int64_t blank_above = reader.blank_records();
  std::string first_cell;
  while (reader.next()) {
    check_width(reader, header, content.name());
    const std::span<const std::string_view> row = reader.cells();
    // Files that were joined end to end keep their headers.
    if (header.line() > 0 && row.size() > 1 && std::ranges::equal(row.first(header.names().size()), header.names())) {
      ++cells.repeated_headers;
      continue;
    }
    if (!options.has_texts) first_cell = *std::ranges::find_if_not(row, &std::string_view::empty);
    cells.lines.push_back(reader.line());
    cells.blank_rows = reader.blank_records() - blank_above;
    for (ScannedColumn& column : cells.columns) {
      const auto [form, value] = read_cell(row[column.place], reader.line(), column, options);
      cells.forms.push_back(form);
      cells.values.push_back(value);
      column.sightings[static_cast<size_t>(form)].add(reader.line(), row[column.place]);
    }
  }
  if (cells.lines.empty()) refuse("{} has a header in line {}, but no rows below it.", content.name(), header.line());
  if (cells.lines.size() > 2) check_for_totals(first_cell, cells.lines.back(), rows, content.name());
  return cells;
}

}  // namespace lockstep
