#include "data/table/parsing/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>

#include "data/table/parsing/words.hpp"

namespace lockstep {
namespace {

constexpr size_t longest_number = 100;

// In the order of `Unit`.
constexpr std::array<std::string_view, 5> currencies{"$", "€", "£", "¥", "₹"};
constexpr std::array<std::string_view, 2> minus_signs{"-", "\u2212"};
constexpr std::array<std::string_view, 8> separators{",", ".", " ", "'", "\u00A0", "\u202F", "\u2009", "\u2019"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

/// Removes one of `choices` from the front, and returns it. Empty if none is there.
std::string_view take_front(std::string_view& text, std::span<const std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (!text.starts_with(choice)) continue;
    text.remove_prefix(choice.size());
    return choice;
  }
  return {};
}

/// The same, from the front or else from the back.
std::string_view take_from_either_end(std::string_view& text, std::span<const std::string_view> choices) {
  std::string_view taken = take_front(text, choices);
  if (taken.empty()) {
    const auto last = std::ranges::find_if(choices, [&](std::string_view choice) { return text.ends_with(choice); });
    if (last == choices.end()) return {};
    taken = *last;
    text.remove_suffix(taken.size());
  }
  text = trim(text);
  return taken;
}

bool take_brackets(std::string_view& text) {
  if (!text.starts_with('(') || !text.ends_with(')')) return false;
  text = trim(text.substr(1, text.size() - 2));
  return true;
}

Unit unit_of(std::string_view currency) {
  if (currency.empty()) return Unit::none;
  return static_cast<Unit>(static_cast<int>(Unit::dollar) +
                           (std::ranges::find(currencies, currency) - currencies.begin()));
}

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, problem] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  const bool sound = problem == std::errc{} && end == text.data() + text.size() && std::abs(value) < largest_number;
  return sound ? std::optional(value) : std::nullopt;
}

/// Whether the number ends in one to three digits with no leading zero, a mark, and three more digits.
bool may_be_thousands(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  if (text.starts_with('0')) return false;
  const size_t leading = take_digits(text).size();
  return leading >= 1 && leading <= 3 && text.size() == 4 && std::ranges::all_of(text.substr(1), is_digit) &&
         (text[0] == '.' || text[0] == ',');
}

/// Most cells are like -12.5. Up to 15 digits and their power of ten are exact, so their quotient is rounded correctly.
std::optional<Number> parse_short(std::string_view cell) {
  static constexpr std::array powers{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  const bool negative = cell.front() == '-';
  const std::string_view text = cell.substr(negative ? 1 : 0);
  if (text.size() > powers.size()) return std::nullopt;
  int64_t digits = 0;
  size_t at = 0;
  const auto take = [&] {
    for (; at < text.size() && is_digit(text[at]); ++at) digits = (10 * digits) + (text[at] - '0');
  };
  take();
  const size_t whole = at;
  if (at < text.size() && text[at] == '.') {
    ++at;
    take();
  }
  if (whole == 0 || at < text.size()) return std::nullopt;
  const auto value = static_cast<double>(negative ? -digits : digits);
  if (at == whole) return Number{.value = value};
  const size_t decimals = at - whole - 1;
  return Number{.value = value / powers[decimals],
                .mark = decimals == 3 && may_be_thousands(text) ? Mark::point_or_thousands : Mark::point};
}

/// Digits with separators, and no sign or symbol.
std::optional<Number> parse_separated(std::string_view text) {
  const size_t last_mark = text.find_last_of(".,");
  const bool has_decimals = last_mark != std::string_view::npos && text.find(text[last_mark]) == last_mark;
  std::string_view whole = has_decimals ? text.substr(0, last_mark) : text;
  std::array<char, longest_number> plain{};
  const std::string_view first = take_digits(whole);
  char* end = std::ranges::copy(first, plain.data()).out;

  std::string_view separator;
  while (!whole.empty()) {
    const std::string_view next = take_front(whole, separators);
    const std::string_view group = take_digits(whole);
    // India writes 12,34,567.
    const bool sized = group.size() == 3 || (group.size() == 2 && next == "," && !whole.empty());
    if (next.empty() || !sized || (!separator.empty() && next != separator)) return std::nullopt;
    if (first.empty() || first.size() > 3 || first.starts_with('0')) return std::nullopt;
    separator = next;
    end = std::ranges::copy(group, end).out;
  }

  Mark mark = Mark::none;
  if (has_decimals) {
    *end++ = '.';
    end = std::ranges::copy(text.substr(last_mark + 1), end).out;
    const bool point = text[last_mark] == '.';
    mark = point ? Mark::point : Mark::comma;
    if (may_be_thousands(text)) mark = point ? Mark::point_or_thousands : Mark::comma_or_thousands;
  } else if (last_mark != std::string_view::npos) {
    mark = separator == "," ? Mark::point : Mark::comma;
  }
  const std::optional<double> value = parse_plain({plain.data(), end});
  return value ? std::optional(Number{.value = *value, .mark = mark}) : std::nullopt;
}

std::optional<Number> parse_with_symbols(std::string_view text) {
  const bool has_dash = text.find('-') != std::string_view::npos;
  bool negative = take_brackets(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  // The minus may stand on either side of a currency sign.
  negative = negative || !take_from_either_end(text, minus_signs).empty();
  const std::string_view currency = take_from_either_end(text, currencies);
  if (!currency.empty()) negative = negative || take_brackets(text) || !take_from_either_end(text, minus_signs).empty();
  if (!currency.empty() && has_dash && text.empty()) return Number{};  // Accountants write 0 as "$ -".
  const bool percent = text.ends_with('%');
  if (percent) text = trim(text.substr(0, text.size() - 1));

  std::optional<Number> number = parse_separated(text);
  if (!number && std::ranges::all_of(text.substr(0, 1), is_digit)) {
    if (const auto value = parse_plain(text)) number = {.value = *value};  // As in +1e5.
  }
  if (!number) return std::nullopt;
  if (negative) number->value = -number->value;
  if (percent) number->value /= 100;
  number->unit = percent ? Unit::percent : unit_of(currency);
  return number;
}

/// Takes `before`, unless that is empty, and then a field of one to four digits. -1 if they are not there.
int take_field(std::string_view& text, std::string_view before) {
  if (!before.empty()) {
    if (text.empty() || before.find(text.front()) == std::string_view::npos) return -1;
    text.remove_prefix(1);
  }
  const std::string_view digits = take_digits(text);
  int value = -1;
  if (digits.size() <= 4) std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

/// Takes the likes of "T12:30" and returns it in minutes, or a negative number.
int take_clock(std::string_view& text, std::string_view before) {
  const int hour = take_field(text, before);
  const int minute = take_field(text, ":");
  return hour < 0 || hour > 24 || minute < 0 || minute > 59 ? -1 : (60 * hour) + minute;
}

/// The minutes ahead of UTC, for nothing, Z, UTC, +01, +0100 or +01:00.
std::optional<int> parse_zone(std::string_view text) {
  text = trim(text);
  if (text.empty() || text == "Z" || text == "UTC") return 0;
  std::string clock(text);
  if (clock.size() == 3) clock += "00";
  if (clock.size() == 5 && clock.find(':') == std::string::npos) clock.insert(3, ":");
  std::string_view rest = clock;
  const int minutes = take_clock(rest, "+-");
  if (minutes < 0 || !rest.empty()) return std::nullopt;
  return text.starts_with('-') ? -minutes : minutes;
}

std::optional<double> parse_seconds_of_day(std::string_view text) {
  const int minutes = take_clock(text, "T ");
  std::optional<double> seconds = 0;
  if (text.starts_with(':')) {
    const size_t zone = std::min(text.find_first_of("Z+- "), text.size());
    seconds = parse_plain(text.substr(1, zone - 1));
    text.remove_prefix(zone);
  }
  const std::optional<int> zone = parse_zone(text);
  if (minutes < 0 || !seconds || !zone) return std::nullopt;
  return (60.0 * (minutes - *zone)) + *seconds;
}

}  // namespace

std::optional<Number> parse_number(std::string_view cell) {
  if (cell.empty() || cell.size() > longest_number || (cell.front() >= 'A' && cell.front() <= 'z')) return std::nullopt;
  if (std::optional<Number> number = parse_short(cell)) return number;
  const std::optional<double> value = parse_plain(cell);
  if (!value) return parse_with_symbols(cell);
  return Number{.value = *value, .mark = std::ranges::find(cell, '.') != cell.end() ? Mark::point : Mark::none};
}

bool is_too_large(std::string_view cell) {
  double value = 0;
  const char* end = fast_float::from_chars(cell.data(), cell.data() + cell.size(), value).ptr;
  return end == cell.data() + cell.size() && std::abs(value) >= largest_number && is_digit(cell.back());
}

// The result is whole, or for a percentage a whole count of hundredths.
double as_thousands(double value) { return std::round(value * 1e5) / 100; }

std::optional<std::string> as_plain_whole_number(std::string_view name) {
  if (std::ranges::all_of(name, is_digit) || name.find_first_of(".,+") == std::string_view::npos) return std::nullopt;
  if (name.find_first_not_of("0123456789.,+-eE") != std::string_view::npos) return std::nullopt;
  const std::optional<Number> number = parse_number(name);
  if (!number || may_be_thousands(name) || number->value != std::floor(number->value)) return std::nullopt;
  // A longer number may have lost its last digits.
  return std::abs(number->value) < 1e15 ? std::optional(std::to_string(std::llround(number->value))) : std::nullopt;
}

std::optional<double> parse_date(std::string_view cell) {
  if (cell.size() < 8 || (cell[4] != '-' && cell[4] != '/')) return std::nullopt;
  const std::string_view separator = cell.substr(4, 1);
  const int year = take_field(cell, "");
  const int month = take_field(cell, separator);
  const int day = take_field(cell, separator);
  if (year < 1000 || month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  const std::optional<double> seconds = cell.empty() ? 0 : parse_seconds_of_day(cell);
  if (!date.ok() || !seconds) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) + (*seconds / 86'400);
}

}  // namespace lockstep
