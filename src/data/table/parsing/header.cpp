#include "data/table/parsing/header.hpp"

#include <algorithm>
#include <set>

#include "data/table/parsing/first_rows.hpp"
#include "data/table/parsing/words.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

constexpr size_t most_titles = 100;

/// One way to read the top of the file.
struct Reading {
  char delimiter = ',';
  Record header;
  std::vector<Record> rows;
  size_t index = 0;        ///< Of the header among the records.
  size_t names_found = 0;  ///< Of those sought.
  bool fits_rows = false;  ///< Whether most records are as wide as the header, and it names most of their cells.

  auto merit() const { return std::tuple(names_found, fits_rows, header.cells.size()); }
};

/// Excel's `sep=;`, which may be quoted.
std::optional<char> declared_delimiter(std::string_view text) {
  if (text.starts_with('"')) text.remove_prefix(1);
  const bool declared = (text.starts_with("sep=") || text.starts_with("SEP=")) && text.size() > 5;
  return declared && text[4] > 0 && text[4] != '"' && text[4] != '\n' && text[4] != '\r' ? std::optional(text[4])
                                                                                         : std::nullopt;
}

bool is_comment(const Record& record) { return record.cells[0] == "#" || record.cells[0].starts_with("# "); }

size_t count_sought(const Record& record, const std::set<std::string>& sought) {
  if (sought.empty()) return 0;
  std::set<std::string> found;
  for (const std::string& cell : record.cells) {
    if (const auto name = sought.find(fold(cell)); name != sought.end()) found.insert(*name);
  }
  return found.size();
}

/// Without a header, a first row that lacks values must not pass for a title. Gives it back its empty last cells.
bool restore_row(Record& record, std::span<const Record> below) {
  if (below.empty() || record.delimited != below.front().delimited || !is_row_of_data(record, below)) return false;
  for (const Record& row : below) {
    if (row.delimited == record.delimited) record.cells.resize(std::max(record.cells.size(), row.cells.size()));
  }
  return true;
}

Reading read_with(char delimiter, const TextContent& content, const CsvOptions& options,
                  const std::set<std::string>& sought) {
  std::vector<Record> records =
      first_records(content, {.delimiter = delimiter, .strict_quotes = options.first_edition});
  Reading best{.delimiter = delimiter};
  const size_t first = declared_delimiter(content.text()) ? 1 : 0;
  for (size_t index = first; index < std::min(records.size(), most_titles); ++index) {
    Record& record = records[index];
    // numpy.savetxt writes its header as a comment, but only the last comment can be one.
    const bool is_remark = !options.first_edition && is_comment(record) && !is_comment(records.back()) &&
                           (!options.header || (index + 1 < records.size() && is_comment(records[index + 1])));
    if (record.cells[0].starts_with("# ")) record.cells[0].erase(0, 2);
    const auto below = std::span(records).subspan(index + 1);
    if (options.header && delimiter == ' ' && record.cells[0] == "#" && !below.empty() &&
        record.cells.size() == below.back().cells.size() + 1) {
      record.cells.erase(record.cells.begin());
    }
    const bool is_row = !options.header && !options.first_edition && restore_row(record, below);
    const auto as_wide = std::ranges::count_if(below, [&](const Record& row) {
      return row.cells.size() <= record.cells.size() && row.delimited >= record.cells.size();
    });
    const auto unnamed = static_cast<size_t>(std::ranges::count(record.cells, ""));
    const bool fits_rows =
        !is_remark && 2 * as_wide >= std::ssize(below) && (is_row || 2 * unnamed <= record.cells.size());
    const size_t names_found = count_sought(record, sought);
    if (index == first || std::tie(names_found, fits_rows) > std::tie(best.names_found, best.fits_rows)) {
      best = {
          .delimiter = delimiter, .header = record, .index = index, .names_found = names_found, .fits_rows = fits_rows};
    }
    if (best.fits_rows && best.names_found == sought.size()) break;
  }
  if (!best.header.cells.empty()) records.erase(records.begin(), records.begin() + best.index + 1);
  best.rows = std::move(records);
  return best;
}

Reading best_reading(const TextContent& content, const CsvOptions& options, const std::set<std::string>& sought) {
  if (const auto given = options.delimiter ? options.delimiter : declared_delimiter(content.text())) {
    return read_with(*given, content, options, sought);
  }
  // Among equals the first wins: a comma within a file of tabs or semicolons is common, and the reverse is not.
  Reading best = read_with('\t', content, options, sought);
  for (const char delimiter : {';', ',', '|'}) {
    Reading other = read_with(delimiter, content, options, sought);
    const bool decimal_commas = !options.header && best.fits_rows && best.header.cells.size() > 1;
    if (other.merit() > best.merit() && !decimal_commas) best = std::move(other);
  }
  return best;
}

std::vector<std::string> numbered_names(size_t count, size_t skipped = 0) {
  std::vector<std::string> names;
  for (size_t number = 1; names.size() < count; ++number) {
    if (number != skipped) names.push_back(std::to_string(number));
  }
  return names;
}

}  // namespace

Header::Header(const TextContent& content, const CsvOptions& options, std::span<const std::string> sought)
    : file_(content.name()), case_sensitive_(options.case_sensitive) {
  if (options.header) {
    for (const std::string& name : sought) sought_.insert(fold(name));
  }
  Reading reading = best_reading(content, options, sought_);
  dialect_ = {.delimiter = reading.delimiter, .strict_quotes = options.first_edition};
  if (reading.header.cells.empty()) {
    // Bad quotes end the first records early, and this reports them.
    for (RecordReader reader(content, dialect_); reader.next() && reader.line() < 2;) continue;
    refuse("{} has no rows, only blank lines.\n  Write or download it again.", file_);
  }
  looks_like_data_ = options.header && is_row_of_data(reading.header, reading.rows);
  line_ = options.header ? reading.header.line : 0;
  records_above_rows_ = reading.index + (options.header ? 1 : 0);
  dialect_.keeps_quoted_blanks = options.has_texts && reading.header.cells.size() == 1 && line_ <= 1;
  set_names(options.header ? std::move(reading.header.cells) : numbered_names(reading.header.cells.size()));
}

void Header::set_names(std::vector<std::string> names) {
  names_ = std::move(names);
  places_.clear();
  for (size_t place = 0; place < names_.size(); ++place) places_.emplace(fold(names_[place], case_sensitive_), place);
}

void Header::skip_number(size_t number) { set_names(numbered_names(names_.size(), number)); }

size_t Header::place_of(const std::string& name, std::string_view role) const {
  require({&name, 1}, role);
  const auto [first, last] = places_.equal_range(fold(name, case_sensitive_));
  if (std::next(first) == last) return first->second;
  refuse("{}, line {}: columns {} and {} are both called {}.\n  Rename one.", file_, line_, first->second + 1,
         std::next(first)->second + 1, excerpt(name));
}

void Header::require(std::span<const std::string> names, std::string_view role) const {
  const auto is_absent = [&](const std::string& name) { return !places_.contains(fold(name, case_sensitive_)); };
  const auto absent = std::ranges::find_if(names, is_absent);
  if (absent == names.end()) return;
  const std::string& name = *absent;
  std::vector<std::string> others;
  for (const std::string& other : std::span(absent + 1, names.end())) {
    if (is_absent(other)) others.push_back(excerpt(other));
  }
  std::vector<std::string> shown;
  shown.reserve(names_.size());
  for (const std::string& other : names_) shown.push_back(excerpt(other));
  // A column that is wanted under its own name is no misspelling of this one.
  std::vector<std::string> spare = names_;
  std::erase_if(spare,
                [&](const std::string& other) { return fold(other) != fold(name) && sought_.contains(fold(other)); });
  std::string advice;
  if (const auto closest = closest_word(name, spare); closest && line_ > 0) {
    advice = fmt::format("\n  Did you mean {}?", excerpt(*closest));
  } else if (looks_like_data()) {
    advice =
        "\n  That looks like data. Add a line of names, or set \"header\" to false and name the columns \"1\", \"2\" "
        "and so on.";
  } else if (names_.size() == 1) {
    advice = "\n  If that is more than one column, set \"delimiter\".";
  }
  if (!others.empty()) advice += fmt::format("\n  It also lacks {}.", list_some(others));
  refuse("{} has no column {}, which is {}.\n  {}: {}.{}", file_, excerpt(name), role,
         line_ > 0 ? fmt::format("Its columns, in line {}", line_) : "Its columns", list_some(shown), advice);
}

}  // namespace lockstep
