#include "data/table/parsing/decimal_marks.hpp"

#include "data/table/parsing/numbers.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

std::optional<char> own_mark(const Table& table, const Column& column, const ScannedColumn& scanned,
                             std::optional<char> given) {
  const Sighting& point = scanned.seen(Form::point);
  const Sighting& comma = scanned.seen(Form::comma);
  if (const Sighting& other = given == '.' ? comma : point; given && other.count > 0) {
    refuse("{}: {} does not fit \"decimal\", which is \"{}\".\n  Correct the cell, or that key.",
           table.describe_cell(other.line, column), excerpt(other.text), *given);
  }
  if (point.count > 0 && comma.count > 0) {
    const Sighting& rare = comma.count <= point.count ? comma : point;
    const Sighting& usual = comma.count <= point.count ? point : comma;
    refuse("{}: {} has another decimal mark than {} in line {}.\n  Write all of the column's numbers in one way.",
           table.describe_cell(rare.line, column), excerpt(rare.text), excerpt(usual.text), usual.line);
  }
  if (point.count > 0) return '.';
  return comma.count > 0 ? ',' : given;
}

void refuse_if_ambiguous(const Table& table, const Column& column, const ScannedColumn& scanned) {
  for (const Form form : {Form::point_or_thousands, Form::comma_or_thousands}) {
    const Sighting& sighting = scanned.seen(form);
    if (sighting.count == 0) continue;
    const double value = parse_number(sighting.text)->value;
    refuse(
        "{}: {} could be {} or {}, and no other number in the file settles it.\n  Set \"decimal\" (for init, "
        "--decimal) to \".\" or \",\".",
        table.describe_cell(sighting.line, column), excerpt(sighting.text), value, as_thousands(value));
  }
}

/// Empty for the plainest case: 1.234 as a fraction, in a file with commas between its cells.
std::string describe_guess(const Column& column, const ScannedColumn& scanned, char mark, bool has_commas) {
  for (const Form form : {Form::comma_or_thousands, Form::point_or_thousands}) {
    const Sighting& sighting = scanned.seen(form);
    const bool is_fraction = (form == Form::point_or_thousands) == (mark == '.');
    if (sighting.count == 0 || (is_fraction && has_commas)) continue;
    const double value = parse_number(sighting.text)->value;
    return fmt::format("{} in the column {} as {}", excerpt(sighting.text), excerpt(column.name),
                       is_fraction ? value : as_thousands(value));
  }
  return {};
}

}  // namespace

std::vector<char> settle_decimal_marks(Table& table, const Cells& cells, std::optional<char> given,
                                       std::optional<char> likely) {
  std::vector<std::optional<char>> own(table.columns.size());
  bool both_marks = false;
  for (size_t i = 0; i < own.size(); ++i) {
    own[i] = own_mark(table, table.columns[i], cells.columns[i], given);
    both_marks = both_marks || (own[i] && table.decimal && own[i] != table.decimal);
    if (own[i]) table.decimal = own[i];
  }
  if (both_marks) table.decimal = likely = std::nullopt;

  std::vector<char> marks;
  for (size_t i = 0; i < own.size(); ++i) {
    if (!own[i] && !table.decimal && !likely) refuse_if_ambiguous(table, table.columns[i], cells.columns[i]);
    marks.push_back(own[i].value_or(table.decimal.value_or(likely.value_or('.'))));
    if (!own[i] && table.guessed_reading.empty()) {
      table.guessed_reading = describe_guess(table.columns[i], cells.columns[i], marks.back(), likely == '.');
    }
  }
  return marks;
}

}  // namespace lockstep
