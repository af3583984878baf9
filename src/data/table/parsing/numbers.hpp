#pragma once

// Numbers and dates as spreadsheets and people write them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// What a number shows of its file's decimal mark.
enum class Mark : uint8_t {
  none,                ///< 1234
  point,               ///< 1.5 or 1,234,567
  comma,               ///< 1,5 or 1.234.567
  point_or_thousands,  ///< 1.234
  comma_or_thousands,  ///< 1,234
};

/// The sign beside a number, if any.
enum class Unit : uint8_t { none, percent, dollar, euro, pound, yen, rupee };

struct Number {
  double value = 0;  ///< Where the mark may be either, as if it were the decimal one.
  Mark mark = Mark::none;
  Unit unit = Unit::none;
};

/// Past this, a sum of squares could overflow.
inline constexpr double largest_number = 1e100;

/// Takes either decimal mark, separated thousands, an exponent, a currency or percent sign, and for a negative number
/// brackets or a minus at either end. NaN and infinity are no numbers.
std::optional<Number> parse_number(std::string_view cell);

/// Whether `parse_number` turns this down only for its size.
bool is_too_large(std::string_view cell);

/// The other reading of a number whose mark may be either: 1234 for 1.234.
double as_thousands(double value);

/// "12" for a name that a program took for a number and wrote as 12.0 or 1.2e+01. None for any other.
std::optional<std::string> as_plain_whole_number(std::string_view name);

/// The days since 1970, for the likes of 2024-01-31, 2024/01/31 and 2024-01-31 12:30:00Z.
std::optional<double> parse_date(std::string_view cell);

inline bool is_quantity(std::string_view cell) { return parse_number(cell) || parse_date(cell); }

}  // namespace lockstep
