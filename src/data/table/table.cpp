#include "data/table/table.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "data/table/parsing/decimal_marks.hpp"
#include "data/table/parsing/numbers.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr double missing_value = std::numeric_limits<double>::quiet_NaN();
constexpr std::array number_forms{Form::unmarked, Form::point, Form::comma, Form::point_or_thousands,
                                  Form::comma_or_thousands};

Sighting sum_of(const ScannedColumn& column, std::span<const Form> forms) {
  Sighting sum;
  for (const Form form : forms) {
    const Sighting& part = column.seen(form);
    if (part.count > 0 && (sum.count == 0 || part.line < sum.line))
      sum = {.count = sum.count, .line = part.line, .text = part.text};
    sum.count += part.count;
  }
  return sum;
}

ColumnKind guess_kind(const ScannedColumn& column, bool mixed_as_categories) {
  const int64_t numbers = sum_of(column, number_forms).count;
  const int64_t dates = column.seen(Form::date).count;
  const int64_t words = column.seen(Form::word).count;
  if (numbers + dates + words == 0) return ColumnKind::empty;
  if (words > numbers + dates || (mixed_as_categories && words > 2 && 50 * words > numbers + dates)) {
    return ColumnKind::category;
  }
  return dates > numbers ? ColumnKind::date : ColumnKind::number;
}

void refuse_strays(const Table& table, const Column& column, const ScannedColumn& scanned, bool guessed,
                   bool has_config) {
  const bool of_dates = column.kind == ColumnKind::date;
  Sighting stray = scanned.seen(Form::word);
  if (stray.count == 0) stray = of_dates ? sum_of(scanned, number_forms) : scanned.seen(Form::date);
  if (stray.count == 0) return;
  if (is_too_large(stray.text)) {
    refuse(
        "{}: {} is too large: the limit is {:g}.\n  If it stands for a missing value, list it under "
        "\"missing_values\".",
        table.describe_cell(stray.line, column), excerpt(stray.text), largest_number);
  }
  const std::string others = stray.count > 1 ? fmt::format(" Nor {} {}.", stray.count == 2 ? "is" : "are",
                                                           count_of(stray.count - 1, "other cell"))
                                             : "";
  refuse("{}: {} is not {}{}.{}\n  Correct it, or leave it empty if it is missing.{}",
         table.describe_cell(stray.line, column), excerpt(stray.text), of_dates ? "a date like 2024-01-31" : "a number",
         guessed ? ", though most of the column is" : "", others,
         guessed && has_config ? " If the column holds codes, list it under \"categorical\" or \"ignore\"." : "");
}

/// Beside 5%, a bare 7 could be 7% or 700%. Beside $5, it can only be $7.
void check_units(const Table& table, Column& column, const ScannedColumn& scanned, bool is_first_look) {
  const bool has_percent = scanned.units[static_cast<size_t>(Unit::percent)].count > 0;
  const Sighting* first = nullptr;
  for (const Sighting& unit : std::span(scanned.units).subspan(has_percent ? 0 : 1)) {
    if (unit.count == 0) continue;
    if (first == nullptr) {
      first = &unit;
      continue;
    }
    column.has_mixed_units = true;
    if (is_first_look) return;
    const Sighting& rare = unit.count <= first->count ? unit : *first;
    const Sighting& usual = unit.count <= first->count ? *first : unit;
    refuse(
        "{}: {} has another unit than {} in line {}.\n  Write all of the column's numbers in one unit, or list it "
        "under \"ignore\".",
        table.describe_cell(rare.line, column), excerpt(rare.text), excerpt(usual.text), usual.line);
  }
}

std::vector<std::string> markers_in(const ScannedColumn& scanned) {
  std::vector<std::string> markers;
  for (size_t id = 0; id < scanned.words.size(); ++id) {
    if (scanned.words[id].form == Form::missing && !scanned.spellings[id].empty())
      markers.push_back(scanned.spellings[id]);
  }
  return markers;
}

/// Fills `column.categories`, and returns the index for each spelling, or NaN.
std::vector<double> gather_categories(Column& column, const ScannedColumn& scanned, bool markers_are_words,
                                      bool case_sensitive) {
  std::map<WordOrder, std::vector<size_t>> spellings_by_word;
  for (size_t id = 0; id < scanned.words.size(); ++id) {
    const bool is_kept = markers_are_words && std::ranges::count(column.markers, scanned.spellings[id]) > 0;
    if (scanned.words[id].form == Form::missing && !is_kept) continue;
    spellings_by_word[order_of(category_key(scanned.spellings[id], case_sensitive))].push_back(id);
  }
  std::vector<double> indices(scanned.words.size(), missing_value);
  for (const auto& [order, ids] : spellings_by_word) {
    const std::string& usual =
        scanned.spellings[std::ranges::max(ids, {}, [&](size_t id) { return scanned.words[id].count; })];
    Category category{.key = std::get<2>(order),
                      .name = as_plain_whole_number(usual).value_or(usual),
                      .line = scanned.words[ids.front()].line};
    for (const size_t id : ids) {
      indices[id] = static_cast<double>(column.categories.size());
      category.count += scanned.words[id].count;
      const std::string& spelling = scanned.spellings[id];
      if (ids.size() > 1 && category_key(spelling, true) != category_key(usual, true))
        category.other_spelling = spelling;
    }
    column.categories.push_back(std::move(category));
  }
  return indices;
}

/// Turns each cell's form and value into what `Table::values` holds.
void settle_values(Cells& cells, std::span<const char> marks,
                   const std::vector<std::vector<double>>& category_indices) {
  for (size_t start = 0; start < cells.values.size(); start += marks.size()) {
    for (size_t i = 0; i < marks.size(); ++i) {
      double& value = cells.values[start + i];
      const Form form = cells.forms[start + i];
      if (form < Form::point_or_thousands) continue;
      if (form >= Form::word) {
        value = category_indices[i].empty() ? missing_value : category_indices[i][static_cast<size_t>(value)];
      } else if (form == (marks[i] == '.' ? Form::comma_or_thousands : Form::point_or_thousands)) {
        value = as_thousands(value);
      }
    }
  }
}

}  // namespace

std::string Table::describe_cell(int64_t line, const Column& column) const {
  return fmt::format("{}, line {}, column {}", file, line, excerpt(column.name));
}

Table read_table(const TextContent& content, const Header& header, const TableRequest& request,
                 const CsvOptions& options) {
  Table table{.file = content.name()};
  for (const WantedColumn& wanted : request.columns) {
    table.columns.push_back({.name = header.names()[wanted.place],
                             .place = wanted.place,
                             .kind = wanted.kind.value_or(ColumnKind::number)});
  }
  const auto scan = [&] {
    std::vector<ScannedColumn> columns(table.columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      columns[i].place = table.columns[i].place;
      columns[i].as_text = table.columns[i].kind == ColumnKind::category;
    }
    return scan_cells(content, header, std::move(columns), options);
  };

  Cells cells = scan();
  bool spellings_lost = false;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    Column& column = table.columns[i];
    const ScannedColumn& scanned = cells.columns[i];
    const bool guessed = !request.columns[i].kind;
    if (guessed) column.kind = guess_kind(scanned, request.is_first_look);
    if (column.kind != ColumnKind::category) {
      refuse_strays(table, column, scanned, guessed, !request.is_first_look);
      check_units(table, column, scanned, request.is_first_look);
    } else if (sum_of(scanned, number_forms).count + scanned.seen(Form::date).count > 0) {
      spellings_lost = true;
    }
  }
  // A number's spelling is not kept, so categories with numbers among them take a second pass.
  if (spellings_lost) {
    cells = {};
    cells = scan();
  }

  std::vector<std::vector<double>> category_indices(table.columns.size());
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (options.missing_values.empty()) table.columns[i].markers = markers_in(cells.columns[i]);
    if (table.columns[i].kind != ColumnKind::category) continue;
    category_indices[i] =
        gather_categories(table.columns[i], cells.columns[i],
                          request.columns[i].markers_are_words && !options.first_edition, options.case_sensitive);
  }
  settle_values(cells, settle_decimal_marks(table, cells, options.decimal, request.likely_decimal), category_indices);
  table.lines = std::move(cells.lines);
  table.values = std::move(cells.values);
  table.repeated_headers = cells.repeated_headers;
  table.blank_rows = cells.blank_rows;
  return table;
}

}  // namespace lockstep
