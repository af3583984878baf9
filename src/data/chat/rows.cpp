#include "data/chat/rows.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace lockstep::chat {
namespace {

constexpr std::string_view json_blanks = " \t\r\n";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Finds where JSON values start and end without parsing them, so that threads can share the parsing.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// The next character that is not blank, or 0 at the end.
  char peek() {
    while (at_ < text_.size() && json_blanks.find(text_[at_]) != std::string_view::npos) advance();
    return at_ < text_.size() ? text_[at_] : '\0';
  }
  bool take(char expected) {
    if (peek() != expected) return false;
    advance();
    return true;
  }
  bool is_at_end() { return peek() == '\0' && at_ == text_.size(); }
  int64_t line() const { return line_; }

  /// Up to its closing bracket, or up to the comma or bracket after it if it has none.
  Row take_value() {
    peek();
    const size_t start = at_;
    const RowPlace place{.line = line_};
    for (int64_t depth = 0; at_ < text_.size();) {
      const char c = text_[at_];
      if (depth == 0 && at_ > start && (c == ',' || c == ']')) break;
      advance();
      if (c == '"') skip_string();
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth <= 0) break;
    }
    return {.text = text_.substr(start, at_ - start), .place = place};
  }

 private:
  void advance() {
    const char c = text_[at_++];
    if (c == '\n' || (c == '\r' && !text_.substr(at_).starts_with('\n'))) ++line_;
  }

  void skip_string() {
    while (at_ < text_.size() && text_[at_] != '"') {
      if (text_[at_] == '\\' && at_ + 1 < text_.size()) advance();
      advance();
    }
    if (at_ < text_.size()) advance();
  }

  std::string_view text_;
  size_t at_ = 0;
  int64_t line_ = 1;
};

std::vector<Row> items_of_list(const TextContent& file) {
  std::vector<Row> rows;
  Scanner scanner(file.text());
  scanner.take('[');
  while (scanner.peek() != ']' && !scanner.is_at_end()) {
    rows.push_back(scanner.take_value());
    rows.back().place.item = std::ssize(rows);
    if (!scanner.take(',')) break;
  }
  if (!scanner.take(']')) {
    refuse("{}, line {}: the JSON list goes on with neither a comma nor its closing bracket. Is it cut short?",
           file.name(), rows.empty() ? scanner.line() : rows.back().place.line);
  }
  if (!scanner.is_at_end())
    refuse("{}, line {}: more follows the JSON list. Make it one list.", file.name(), scanner.line());
  return rows;
}

std::vector<Row> values_in_a_row(std::string_view text) {
  std::vector<Row> rows;
  for (Scanner scanner(text); !scanner.is_at_end();) rows.push_back(scanner.take_value());
  return rows;
}

std::vector<Row> lines_of(std::string_view text) {
  std::vector<Row> rows;
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_line(text);
    // Files that were joined with cat keep their marks.
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    if (line.find_first_not_of(json_blanks) != std::string_view::npos) rows.push_back({line, {.line = number}});
  }
  return rows;
}

}  // namespace

std::string RowPlace::text() const {
  return item > 0 ? fmt::format("line {} (item {})", line, item) : fmt::format("line {}", line);
}

std::vector<Row> split_into_rows(const TextContent& file) {
  Scanner scanner(file.text());
  const char opening = scanner.peek();
  const int64_t first_line = scanner.line();
  if (opening == '[') {
    // Each line of JSON Lines may be a list of messages.
    scanner.take_value();
    const bool is_a_line = scanner.line() == first_line && !scanner.is_at_end() && scanner.line() > first_line;
    return is_a_line ? lines_of(file.text()) : items_of_list(file);
  }
  const bool is_indented = scanner.take('{') && scanner.peek() == '"' && scanner.line() > first_line;
  return is_indented ? values_in_a_row(file.text()) : lines_of(file.text());
}

Json parse_row(std::string_view text) {
  // Copying and printing a value are recursive.
  static constexpr int deepest = 64;
  const auto check_depth = [](int depth, Json::parse_event_t /*event*/, const Json& /*parsed*/) {
    if (depth > deepest) refuse("it is nested more than {} deep.", deepest);
    return true;
  };
  Json row = Json::parse(text, check_depth, /*allow_exceptions=*/false);
  if (!row.is_discarded()) return row;
  refuse(
      "it is not one whole, valid JSON value.\n  It may be cut short, or have a comment, a code fence, a trailing "
      "comma, "
      "single quotes, NaN or half of a surrogate pair.");
}

}  // namespace lockstep::chat
