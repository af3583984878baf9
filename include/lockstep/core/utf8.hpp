#pragma once

// Steps through valid UTF-8.

#include <cstdint>
#include <string_view>

namespace lockstep {

inline bool starts_a_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) != 0x80; }

inline std::string_view first_character(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && !starts_a_character(text[end])) ++end;
  return text.substr(0, end);
}

inline std::string_view last_character(std::string_view text) {
  size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && !starts_a_character(text[start])) --start;
  return text.substr(start);
}

}  // namespace lockstep
