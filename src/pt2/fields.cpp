#include "pt2/fields.hpp"

#include <algorithm>
#include <limits>

namespace lockstep::pt2 {

std::pair<std::string_view, const Document&> alternative_of(const Document& value) {
  const Document::object_t& entries = entries_of(value);
  if (entries.size() != 1) throw Malformed("a union has not exactly one key");
  return {entries.begin()->first, entries.begin()->second};
}

const Document::array_t& list_of(const Document& value) { return value.get_ref<const Document::array_t&>(); }

const Document::object_t& entries_of(const Document& value) { return value.get_ref<const Document::object_t&>(); }

int64_t integer_of(const Document& value) {
  const bool is_too_large = value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>());
  if (!value.is_number_integer() || is_too_large) throw Malformed("a 64-bit integer is something else");
  return value.get<int64_t>();
}

double float_of(const Document& value) {
  if (value == "Infinity") return std::numeric_limits<double>::infinity();
  if (value == "-Infinity") return -std::numeric_limits<double>::infinity();
  if (value == "NaN") return std::numeric_limits<double>::quiet_NaN();
  return value.get<double>();
}

std::string one_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

std::string text_of(const Document& value) { return one_line(value.get_ref<const std::string&>()); }

ScalarType scalar_type_of(const Document& value) {
  switch (integer_of(value)) {
    case 1: return ScalarType::u8;
    case 2: return ScalarType::i8;
    case 3: return ScalarType::i16;
    case 4: return ScalarType::i32;
    case 5: return ScalarType::i64;
    case 6: return ScalarType::f16;
    case 7: return ScalarType::f32;
    case 8: return ScalarType::f64;
    case 12: return ScalarType::boolean;
    case 13: return ScalarType::bf16;
    default: return ScalarType::other;
  }
}

bool is_strided(const Document& layout) { return integer_of(layout) == 7; }

}  // namespace lockstep::pt2
