#pragma once

#include <map>
#include <set>

#include "data/table/csv_options.hpp"
#include "data/table/parsing/records.hpp"

namespace lockstep {

/// A table's delimiter and its columns' names.
class Header {
 public:
  /// The header is the line that has the `sought` names, or with none the first that is as wide as the rows below it.
  Header(const TextContent& content, const CsvOptions& options, std::span<const std::string> sought);

  const Dialect& dialect() const { return dialect_; }
  /// As they are written. A name may be empty, but not the last. Without a header they are "1", "2" and so on.
  const std::vector<std::string>& names() const { return names_; }
  /// 0 without a header.
  int64_t line() const { return line_; }
  /// The titles and the header itself.
  size_t records_above_rows() const { return records_above_rows_; }
  /// Commas between the cells go with points in the numbers. Beside any other delimiter, both marks are common.
  std::optional<char> usual_decimal() const { return dialect_.delimiter == ',' ? std::optional('.') : std::nullopt; }
  /// Whether the names are like the rows below them.
  bool looks_like_data() const { return looks_like_data_; }

  /// Refuses the names that the file lacks, all at once, saying that each is `role`.
  void require(std::span<const std::string> names, std::string_view role) const;
  /// Also refuses a name that the file has twice.
  size_t place_of(const std::string& name, std::string_view role) const;
  /// For a file without a header that lacks the column `number`: those after it keep the numbers that they had.
  void skip_number(size_t number);

 private:
  void set_names(std::vector<std::string> names);

  std::string file_;
  bool case_sensitive_;
  std::set<std::string> sought_;  ///< Folded.
  Dialect dialect_;
  int64_t line_ = 0;
  size_t records_above_rows_ = 0;
  bool looks_like_data_ = false;
  std::vector<std::string> names_;
  std::multimap<std::string, size_t> places_;  ///< By folded name.
};

}  // namespace lockstep
