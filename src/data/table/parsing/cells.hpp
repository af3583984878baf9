#pragma once

// One pass over a table's rows, which sorts each cell by its form and decides nothing.

#include "data/table/parsing/header.hpp"
#include "data/table/parsing/numbers.hpp"
#include "data/table/parsing/words.hpp"

namespace lockstep {

/// The first five are numbers, and match `Mark`.
enum class Form : uint8_t {
  unmarked,
  point,
  comma,
  point_or_thousands,
  comma_or_thousands,
  date,
  word,
  placeholder,  ///< Like "-" or "None": missing among numbers, but a word among words.
  missing,
};

/// How often something occurs, and where first.
struct Sighting {
  int64_t count = 0;
  int64_t line = 0;
  std::string text;

  void add(int64_t at_line, std::string_view cell) {
    if (count++ > 0) return;
    line = at_line;
    text = cell;
  }
};

struct ScannedColumn {
  struct Word {
    Form form;
    int64_t line;
    int64_t count = 0;
  };

  size_t place = 0;
  bool as_text = false;  ///< Whether its numbers and dates count as words.
  std::array<Sighting, static_cast<size_t>(Form::missing) + 1> sightings;
  /// Of the numbers but 0, which is the same in any unit.
  std::array<Sighting, static_cast<size_t>(Unit::rupee) + 1> units;
  Dictionary spellings;     ///< Of all that is no number or date.
  std::vector<Word> words;  ///< One for each spelling.

  const Sighting& seen(Form form) const { return sightings[static_cast<size_t>(form)]; }
};

struct Cells {
  std::vector<ScannedColumn> columns;
  std::vector<int64_t> lines;  ///< Where each row starts.
  /// Both row by row. A value is a number, a date in days, or the id of a spelling.
  std::vector<Form> forms;
  std::vector<double> values;
  int64_t repeated_headers = 0;
  int64_t blank_rows = 0;  ///< Between the header and the last row.
};

/// An empty cell, NA, null, ? and their like.
bool stands_for_missing(std::string_view cell);

/// Fills in `columns`, of which `place` and `as_text` are given. Refuses a row of another width than the header, a row
/// of totals, and a table without rows.
Cells scan_cells(const TextContent& content, const Header& header, std::vector<ScannedColumn> columns,
                 const CsvOptions& options);

}  // namespace lockstep
