#pragma once

#include "data/table/parsing/header.hpp"

namespace lockstep {

enum class ColumnKind { number, date, category, empty };

/// All the spellings of one word.
struct Category {
  std::string key;             ///< Folded.
  std::string name;            ///< The most common spelling.
  std::string other_spelling;  ///< One that differs from `name` in letter case, if any does.
  int64_t count = 0;
  int64_t line = 0;  ///< Where it first occurs.
};

struct Column {
  std::string name;
  size_t place = 0;  ///< In the header.
  ColumnKind kind = ColumnKind::number;
  std::vector<Category> categories;  ///< In order.
  bool has_mixed_units = false;      ///< Only a first look lets that pass.
  std::vector<std::string> markers;  ///< The likes of NA that it has, unless "missing_values" replaces those.
};

/// Some columns of a file, with each cell understood.
struct Table {
  std::string file;
  std::vector<Column> columns;
  std::vector<int64_t> lines;  ///< Where each row starts.
  /// Row by row: a number, a date in days, or the index of a category. NaN is a missing value.
  std::vector<double> values;
  std::optional<char> decimal;  ///< If its numbers show one mark and not the other.
  /// How a number like 1,234 was read, if its own column did not settle that.
  std::string guessed_reading;
  int64_t repeated_headers = 0;
  int64_t blank_rows = 0;

  size_t rows() const { return lines.size(); }
  std::span<const double> row(size_t index) const {
    return std::span(values).subspan(index * columns.size(), columns.size());
  }
  /// `data.csv, line 7, column "age"`
  std::string describe_cell(int64_t line, const Column& column) const;
};

struct WantedColumn {
  size_t place = 0;
  std::optional<ColumnKind> kind;  ///< Guessed if absent.
  bool markers_are_words = false;  ///< Whether, among categories, NA and its like are categories too.
};

struct TableRequest {
  std::vector<WantedColumn> columns;
  /// For numbers like 1.234, when nothing in the file tells a decimal mark from a thousands separator.
  std::optional<char> likely_decimal;
  /// For a first look, without a config: a column of numbers with many words among them is taken for categories, and
  /// no advice names a key.
  bool is_first_look = false;
};

/// Refuses a cell that does not fit its column, and a number that could be read in two ways.
Table read_table(const TextContent& content, const Header& header, const TableRequest& request,
                 const CsvOptions& options);

}  // namespace lockstep
