#include "data/table/parsing/records.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "data/table/parsing/words.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

struct Delimiter {
  std::string_view name;
  std::string_view plural;
};

constexpr std::array delimiters{Delimiter{"auto", "other characters"},
                                Delimiter{",", "commas"},
                                Delimiter{";", "semicolons"},
                                Delimiter{"\t", "tabs"},
                                Delimiter{"|", "bars"},
                                Delimiter{" ", "spaces"}};

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

bool is_visible_ascii(char c) { return static_cast<signed char>(c) > ' '; }

const char* start_of_line(std::string_view text, const char* at) {
  while (at != text.data() && !is_line_end(at[-1])) --at;
  return at;
}

/// Between the tabs of the line that holds `at`, if quotes meant nothing.
size_t count_cells_in_line(std::string_view text, const char* at) {
  at = start_of_line(text, at);
  return 1 + std::count(at, std::find_if(at, text.data() + text.size(), is_line_end), '\t');
}

/// Whether the lines after the one at `opening`, up to the one at `closing`, are mostly rows of `width` cells, as the
/// last must be. The lines of a quoted text, as of code, have tabs in other numbers or in front.
bool spans_rows(std::string_view text, const char* opening, const char* closing, size_t width) {
  const bool may_start_empty = *start_of_line(text, opening) == '\t';
  std::string_view rest(opening, closing + 1);
  take_line(rest);
  int64_t lead = 0;
  while (!rest.empty()) {
    const std::string_view line = take_line(rest);
    if (line.empty()) continue;
    lead += count_cells_in_line(text, &line.front()) == width && (may_start_empty || line.front() != '\t') ? 1 : -1;
  }
  return lead > 0 && count_cells_in_line(text, closing) == width;
}

}  // namespace

bool is_spreadsheet_error(std::string_view cell) {
  static constexpr auto errors = std::to_array<std::string_view>(
      {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!"});
  return cell.starts_with('#') && std::ranges::find(errors, cell) != errors.end();
}

std::string_view describe_delimiter(char delimiter) {
  const auto* found = std::ranges::find(delimiters, std::string_view(&delimiter, 1), &Delimiter::name);
  return found != delimiters.end() ? found->plural : delimiters.front().plural;
}

std::optional<char> read_delimiter(const Section& source) {
  const Delimiter& chosen =
      source.choice("delimiter", delimiters,
                    {.help = "what separates the cells of a line",
                     .fallback = "auto",
                     .misnomers = {{"comma", ","}, {"semicolon", ";"}, {"tab", "\t"}, {"\\t", "\t"}, {"space", " "}}});
  return chosen.name.size() == 1 ? std::optional(chosen.name.front()) : std::nullopt;
}

RecordReader::RecordReader(const TextContent& content, const Dialect& dialect)
    : content_(&content), dialect_(dialect), at_(content.text().data()), end_(at_ + content.text().size()) {
  for (const char c : {'\n', '\r', dialect.delimiter}) ends_cell_[static_cast<uint8_t>(c)] = true;
  if (dialect.delimiter == ' ') ends_cell_['\t'] = true;
}

bool RecordReader::next() {
  while (at_ != end_) {
    record_line_ = line_;
    cells_.clear();
    unescaped_.clear();
    // Files that were joined end to end keep their byte order marks.
    if (constexpr std::string_view mark = "\uFEFF"; rest().starts_with(mark)) at_ += mark.size();
    const char* padded = at_;
    skip_padding();
    if (at_comment()) {
      at_ = std::find_if(at_, end_, is_line_end);
      ++comment_lines_;
    } else {
      read_cells(padded);
    }
    pass_line_end();
    if (width() > 0 || (dialect_.keeps_quoted_blanks && cells_.size() == 1 && *padded == '"')) {
      cells_above_ = cells_.size();
      return true;
    }
    if (!cells_.empty()) ++blank_records_;
  }
  return false;
}

size_t RecordReader::width() const {
  size_t width = cells_.size();
  while (width > 0 && cells_[width - 1].empty()) --width;
  return width;
}

bool RecordReader::at_comment() const {
  if (!dialect_.comments) return false;
  if (!rest().starts_with('#')) return rest().starts_with('%') || rest().starts_with("//");
  const char* stop = std::find_if(at_, end_, [&](char c) { return ends_cell_[static_cast<uint8_t>(c)]; });
  return !dialect_.keeps_errors || !is_spreadsheet_error(trim({at_, stop}));
}

bool RecordReader::at_stray_quote() {
  if (dialect_.delimiter != '\t' || dialect_.strict_quotes) return false;
  const char* closing = std::find(at_ + 1, end_, '"');
  while (end_ - closing > 1 && closing[1] == '"') closing = std::find(closing + 2, end_, '"');
  const char* after = closing == end_ ? end_ : std::find_if(closing + 1, end_, [](char c) { return c != ' '; });
  const auto ends_cell = [&](char c) { return ends_cell_[static_cast<uint8_t>(c)]; };
  const bool is_closed = closing != end_ && (after == end_ || ends_cell(*after));
  if (is_closed && std::none_of(at_, closing, ends_cell)) return false;

  if (std::exchange(counted_line_, line_) != line_) cells_in_line_ = count_cells_in_line(content_->text(), at_);
  if (cells_in_line_ == 1) return false;
  // Two stray quotes would swallow the cells between them, from lines that are whole rows as they stand.
  return !is_closed ||
         (!has_quoted_lines_ && cells_in_line_ == cells_above_ &&
          (std::none_of(at_, closing, is_line_end) || spans_rows(content_->text(), at_, closing, cells_above_)));
}

void RecordReader::read_cells(const char* padded) {
  while (cells_.size() < most_cells) {
    if (at_ != end_ && *at_ == '"' && !at_stray_quote()) {
      const std::string_view cell = read_quoted();
      cells_.push_back(dialect_.keeps_spaces ? cell : trim(cell));
    } else {
      const char* start = at_;
      const char* stop = start;
      while (stop != end_ && !ends_cell_[static_cast<uint8_t>(*stop)]) ++stop;
      at_ = stop;
      const bool bare = start == stop || (is_visible_ascii(*start) && is_visible_ascii(stop[-1]));
      cells_.emplace_back(dialect_.keeps_spaces && dialect_.delimiter != ' ' ? padded : start, stop);
      if (!bare && !dialect_.keeps_spaces) cells_.back() = trim(cells_.back());
    }
    if (at_ == end_ || is_line_end(*at_)) return;
    padded = ++at_;
    if (at_ != end_ && !is_visible_ascii(*at_)) skip_padding();
  }
  refuse("{}, line {}: there are more than {}, which is the limit.", content_->name(), record_line_,
         count_of(most_cells, "cell"));
}

std::string_view RecordReader::read_quoted() {
  const int64_t opening_line = line_;
  const char* start = ++at_;
  bool has_quotes = false;
  while (true) {
    at_ = std::find_if(at_, end_, [](char c) { return c == '"' || is_line_end(c); });
    if (at_ == end_) {
      refuse(
          "{}, line {}: a quote opens a cell, and none closes it.\n  Close it. If the file was cut short, get it "
          "again.",
          content_->name(), opening_line);
    }
    if (is_line_end(*at_)) {
      pass_line_end();
    } else if (rest().starts_with("\"\"")) {
      at_ += 2;
      has_quotes = true;
    } else {
      break;
    }
  }
  const std::string_view cell(start, at_++);
  has_quoted_lines_ = has_quoted_lines_ || line_ > opening_line;
  const bool space_follows = rest().starts_with(' ');
  if (dialect_.delimiter != ' ') skip_padding();
  if (at_ != end_ && !ends_cell_[static_cast<uint8_t>(*at_)]) {
    refuse(
        "{}, line {}: the quoted cell {} goes on after its closing quote.\n  Write a quote within a cell twice: "
        "\"\".{}",
        content_->name(), opening_line, excerpt(cell),
        space_follows ? R"( If spaces separate the cells, set "delimiter" to " ".)" : "");
  }
  if (!has_quotes) return cell;
  std::string& unescaped = unescaped_.emplace_back();
  for (size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) unescaped += cell[i];
  return unescaped;
}

void RecordReader::skip_padding() {
  while (at_ != end_ && (*at_ == ' ' || (*at_ == '\t' && dialect_.delimiter != '\t'))) ++at_;
}

void RecordReader::pass_line_end() {
  if (at_ == end_) return;
  at_ += rest().starts_with("\r\n") ? 2 : 1;
  ++line_;
}

size_t estimate_rows(std::string_view text, size_t width) {
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  size_t line_ends = 0;
  // `find` takes many bytes at once, which `count` does not.
  for (size_t at = text.find(line_end); at != std::string_view::npos; at = text.find(line_end, at + 1)) ++line_ends;
  return std::min(line_ends, text.size() / width) + 1;
}

std::vector<Record> first_records(const TextContent& content, const Dialect& dialect) {
  constexpr size_t most_records = 200;
  constexpr size_t enough_cells = 100'000;
  std::vector<Record> records;
  RecordReader reader(content, dialect);
  try {
    for (size_t cells = 0; records.size() < most_records && cells < enough_cells && reader.next();) {
      const auto filled = reader.cells().first(reader.width());
      records.push_back(
          {.cells = {filled.begin(), filled.end()}, .delimited = reader.cells().size(), .line = reader.line()});
      cells += filled.size();
    }
  } catch (const Error&) {
    // If this dialect is chosen all the same, reading the file reports the fault.
    return records;
  }
  return records;
}

}  // namespace lockstep
