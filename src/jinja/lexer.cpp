#include "jinja/lexer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "jinja/strings.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::jinja {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view name_characters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
// The longer ones first.
constexpr auto symbols =
    std::to_array<std::string_view>({"//", "**", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "~", "<",
                                     ">",  "=",  ".",  ":",  "|",  ",",  "(", ")", "[", "]", "{", "}"});

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : rest_(source), line_(line) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      read_text();
      if (skip("{#")) {
        skip_comment();
      } else if (skip("{{")) {
        read_tag(Token::Kind::begin_output);
      } else if (skip("{%")) {
        read_tag(Token::Kind::begin_statement);
      }
    }
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  char at(size_t index) const { return index < rest_.size() ? rest_[index] : '\0'; }
  bool is_digit_at(size_t index) const { return digits.find(at(index)) != std::string_view::npos; }
  size_t end_of_run(std::string_view allowed, size_t from) const {
    return std::min(rest_.find_first_not_of(allowed, from), rest_.size());
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }
  bool skip(std::string_view prefix) { return rest_.starts_with(prefix) && !take(prefix.size()).empty(); }
  void skip_space() { take(rest_.size() - strip(rest_, Ends::left).size()); }

  void add(Token::Kind kind, std::string_view text, Value value = {}) {
    tokens_.push_back({.kind = kind, .text = std::string(text), .value = std::move(value), .line = line_});
  }

  void read_text() {
    size_t tag = rest_.find('{');
    while (tag != std::string_view::npos && at(tag + 1) != '{' && at(tag + 1) != '%' && at(tag + 1) != '#') {
      tag = rest_.find('{', tag + 1);
    }
    const bool began_line = at_line_start_;
    std::string_view text = take(tag);
    if (at(2) == '-') {
      text = strip(text, Ends::right);
    } else if (!rest_.empty() && at(1) != '{' && at(2) != '+') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool is_indentation = (line_start > 0 || began_line) && strip(text.substr(line_start), Ends::left).empty();
      if (is_indentation) text = text.substr(0, line_start);
    }
    if (!text.empty()) add(Token::Kind::text, text);
  }

  void skip_sign() {
    if (!skip("-")) skip("+");
  }

  void skip_comment() {
    skip_sign();
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) fault("a comment has no end");
    const std::string_view comment = take(end + 2);
    if (comment.ends_with("-#}")) {
      skip_space();
    } else if (!comment.ends_with("+#}")) {
      skip("\n");
    }
  }

  bool skip_end_of_tag(bool is_statement) {
    if (skip(is_statement ? "-%}" : "-}}")) {
      skip_space();
      return true;
    }
    if (!is_statement) return skip("}}");
    if (!skip("%}")) return skip("+%}");
    skip("\n");
    return true;
  }

  void read_tag(Token::Kind kind) {
    skip_sign();
    add(kind, "");
    int open_brackets = 0;
    for (skip_space(); open_brackets > 0 || !skip_end_of_tag(kind == Token::Kind::begin_statement); skip_space()) {
      if (rest_.empty()) fault("a tag has no end");
      if (at(0) == '"' || at(0) == '\'') {
        read_string();
      } else if (is_digit_at(0)) {
        read_number();
      } else if (const size_t size = end_of_run(name_characters, 0); size > 0) {
        add(Token::Kind::name, take(size));
      } else {
        const auto* symbol = std::ranges::find_if(symbols, [&](std::string_view one) { return skip(one); });
        if (symbol == symbols.end()) unsupported(quote(characters_of(rest_.substr(0, 4)).front()) + " in a tag");
        add(Token::Kind::symbol, *symbol);
        if (symbol->find_first_of("([{") == 0) ++open_brackets;
        if (symbol->find_first_of(")]}") == 0) --open_brackets;
      }
    }
    add(Token::Kind::end_tag, "");
  }

  template <typename Number>
  void add_number(size_t size) {
    const std::string_view text = take(size);
    Number number{};
    const bool is_plain = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc() &&
                          end_of_run(name_characters, 0) == 0;
    if (!is_plain) unsupported("the number that starts with " + std::string(text));
    add(Token::Kind::literal, text, number);
  }

  void read_number() {
    const size_t whole = end_of_run(digits, 0);
    // In `pairs.0.1`, both are indices.
    if (tokens_.back().kind == Token::Kind::symbol && tokens_.back().text == ".") return add_number<int64_t>(whole);
    size_t end = at(whole) == '.' && is_digit_at(whole + 1) ? end_of_run(digits, whole + 1) : whole;
    const size_t exponent = end + (at(end + 1) == '-' || at(end + 1) == '+' ? 2 : 1);
    if ((at(end) == 'e' || at(end) == 'E') && is_digit_at(exponent)) end = end_of_run(digits, exponent);
    if (end == whole) return add_number<int64_t>(end);
    add_number<double>(end);
  }

  std::string read_code(size_t size, int base) {
    const std::string_view text = take(size);
    uint32_t code = 0;
    const char* const end = std::from_chars(text.data(), text.data() + text.size(), code, base).ptr;
    if (std::cmp_not_equal(end - text.data(), size)) fault("an escape is cut short");
    return character_of(static_cast<int32_t>(code));
  }

  // What follows a backslash, by Python's rules.
  std::string read_escape() {
    constexpr std::string_view letters = "\\'\"abfnrtv";
    constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
    if (const size_t index = letters.find(at(0)); index != std::string_view::npos) {
      take(1);
      return {meanings[index]};
    }
    if (skip("\n")) return {};
    if (skip("x")) return read_code(2, 16);
    if (skip("u")) return read_code(4, 16);
    if (skip("U")) return read_code(8, 16);
    if (const size_t size = end_of_run("01234567", 0); size > 0) return read_code(std::min<size_t>(size, 3), 8);
    if (at(0) == 'N' || static_cast<unsigned char>(at(0)) >= 0x80) unsupported("this escape in a string");
    return "\\";
  }

  void read_string() {
    const std::string_view mark = take(1);
    std::string text;
    while (!skip(mark)) {
      if (rest_.empty()) fault("a string has no end");
      text += skip("\\") ? read_escape() : std::string(take(1));
    }
    add(Token::Kind::literal, text, text);
  }

  std::string_view rest_;
  int& line_;
  bool at_line_start_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  std::string text = replace(replace(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text, line).run();
}

}  // namespace lockstep::jinja
