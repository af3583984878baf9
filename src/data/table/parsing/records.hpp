#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

struct Dialect {
  char delimiter = ',';   ///< A space stands for any run of spaces and tabs.
  bool comments = false;  ///< Whether lines that start with #, % or // are skipped.
  /// Between tabs, a quote that opens no sound cell is otherwise a plain character, as most programs write it.
  bool strict_quotes = false;
  bool keeps_spaces = false;         ///< Around the cells.
  bool keeps_errors = false;         ///< Whether a spreadsheet's error is a cell, though it starts like a comment.
  bool keeps_quoted_blanks = false;  ///< Whether a line of `""` is a record.
};

/// What a formula that failed leaves in its cell: #N/A, #DIV/0! and their like.
bool is_spreadsheet_error(std::string_view cell);

/// "commas", "tabs"
std::string_view describe_delimiter(char delimiter);

/// The key `delimiter`, which gives none for "auto".
std::optional<char> read_delimiter(const Section& source);

/// Splits text into records of cells, as RFC 4180 does, but with any line end and with spaces around the cells.
/// It skips records that are blank, or nothing but delimiters. Copies go on from the same place.
class RecordReader {
 public:
  static constexpr size_t most_cells = 200'000;

  /// `content` must outlive the reader.
  RecordReader(const TextContent& content, const Dialect& dialect);

  /// Moves to the next record, if there is one. Refuses quotes that are not closed, or are followed by more text,
  /// unless they are stray ones between tabs.
  bool next();
  /// Trimmed and unquoted. They are valid until `next`, and a copy of the reader has none before it.
  std::span<const std::string_view> cells() const { return cells_; }
  /// The count of cells without the empty ones at the end.
  size_t width() const;
  /// Where the record starts, from 1.
  int64_t line() const { return record_line_; }
  int64_t comment_lines() const { return comment_lines_; }
  int64_t blank_records() const { return blank_records_; }
  /// The text after the record.
  std::string_view rest() const { return {at_, end_}; }

 private:
  bool at_comment() const;
  bool at_stray_quote();
  void read_cells(const char* padded);
  std::string_view read_quoted();
  void skip_padding();
  void pass_line_end();

  const TextContent* content_;
  Dialect dialect_;
  std::array<bool, 256> ends_cell_{};
  const char* at_;
  const char* end_;
  int64_t line_ = 1;
  int64_t record_line_ = 0;
  int64_t comment_lines_ = 0;
  int64_t blank_records_ = 0;
  size_t cells_above_ = 0;  ///< In the record before this one.
  int64_t counted_line_ = 0;
  size_t cells_in_line_ = 0;       ///< Of `counted_line_`, if quotes meant nothing.
  bool has_quoted_lines_ = false;  ///< A cell of several lines shows that the file's writer quotes.
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
};

/// No fewer records of `width` cells than `text` has, and few enough that it could hold them.
size_t estimate_rows(std::string_view text, size_t width);

/// A record that outlives its reader.
struct Record {
  std::vector<std::string> cells;  ///< Without the empty ones at the end.
  size_t delimited = 0;            ///< The count with them.
  int64_t line = 0;
};

/// The first records, for guessing how a file is laid out. They end early at bad quotes: the dialect may be wrong.
std::vector<Record> first_records(const TextContent& content, const Dialect& dialect);

}  // namespace lockstep
