#include "jinja/strings.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "jinja/value.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/core/utf8.hpp"

namespace lockstep::jinja {
namespace {

// `str.isspace`
bool is_space(std::string_view character) {
  const utf8proc_property_t* property = utf8proc_get_property(code_point(character));
  return property->category == UTF8PROC_CATEGORY_ZS || property->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property->bidi_class == UTF8PROC_BIDI_CLASS_B || property->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

// The next word from one end, which is taken off `text`.
std::string take_word(std::string_view& text, Ends from) {
  const std::string_view whole = text;
  while (!text.empty()) {
    const std::string_view next = from == Ends::left ? first_character(text) : last_character(text);
    if (is_space(next)) break;
    text = text.substr(from == Ends::left ? next.size() : 0, text.size() - next.size());
  }
  return std::string(whole.substr(from == Ends::left ? 0 : text.size(), whole.size() - text.size()));
}

std::string change_case(std::string_view character, int32_t (*change)(int32_t)) {
  constexpr int32_t capital_sigma = 0x3A3;
  constexpr int32_t capital_dotted_i = 0x130;
  const int32_t code = code_point(character);
  // Folding gives several letters wherever the upper case does.
  std::array<int32_t, 4> folded{};
  const bool grows = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr) > 1;
  if (change == utf8proc_tolower ? code == capital_sigma || code == capital_dotted_i : grows) {
    unsupported("changing the case of " + quote(character));
  }
  return character_of(change(code));
}

}  // namespace

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size())) characters.push_back(first_character(text));
  return characters;
}

int64_t count_characters(std::string_view text) { return std::ranges::count_if(text, starts_a_character); }

int32_t code_point(std::string_view character) {
  int32_t code = 0;
  if (utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()), std::ssize(character), &code) < 0) {
    fault("it meets text that is not UTF-8");
  }
  return code;
}

std::string character_of(int32_t code) {
  if (!utf8proc_codepoint_valid(code)) unsupported(fmt::format("the character U+{:X}", code));
  std::array<uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

std::string_view strip(std::string_view text, Ends ends, std::optional<std::string_view> characters) {
  const auto goes = [&](std::string_view one) {
    return characters ? characters->find(one) != std::string_view::npos : is_space(one);
  };
  while (ends != Ends::right && !text.empty() && goes(first_character(text))) {
    text.remove_prefix(first_character(text).size());
  }
  while (ends != Ends::left && !text.empty() && goes(last_character(text))) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

std::vector<std::string> split(std::string_view text, std::optional<std::string_view> separator, int64_t most,
                               Ends from) {
  if (separator == "") fault("it splits at an empty separator");
  std::vector<std::string> pieces;
  if (!separator) text = strip(text, from);
  for (; std::ssize(pieces) != most && !text.empty(); check_size(pieces.size() * sizeof(Value))) {
    if (!separator) {
      pieces.push_back(take_word(text, from));
      text = strip(text, from);
      continue;
    }
    const size_t at = from == Ends::left ? text.find(*separator) : text.rfind(*separator);
    if (at == std::string_view::npos) break;
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator->size());
    pieces.emplace_back(from == Ends::left ? before : after);
    text = from == Ends::left ? after : before;
  }
  if (separator || !text.empty()) pieces.emplace_back(text);
  if (from == Ends::right) std::ranges::reverse(pieces);
  return pieces;
}

std::vector<std::string> split_lines(std::string_view text) {
  constexpr std::u32string_view breaks = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  check_size(text.size() * sizeof(Value));
  std::vector<std::string> lines(1);
  std::string_view previous;
  for (const std::string_view character : characters_of(text)) {
    if (breaks.find(static_cast<char32_t>(code_point(character))) == std::u32string_view::npos) {
      lines.back() += character;
    } else if (previous != "\r" || character != "\n") {
      lines.emplace_back();
    }
    previous = character;
  }
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

std::string replace(std::string_view text, std::string_view old, std::string_view with, int64_t most) {
  if (old.empty()) unsupported("replacing the empty string");
  std::string result;
  for (size_t at = text.find(old); at != std::string_view::npos && most != 0; at = text.find(old)) {
    result.append(text.substr(0, at)).append(with);
    check_size(result.size());
    text.remove_prefix(at + old.size());
    if (most > 0) --most;
  }
  return result.append(text);
}

std::string lower(std::string_view text) {
  std::string result;
  for (const std::string_view character : characters_of(text)) result += change_case(character, utf8proc_tolower);
  return result;
}

std::string upper(std::string_view text) {
  std::string result;
  for (const std::string_view character : characters_of(text)) result += change_case(character, utf8proc_toupper);
  return result;
}

std::string capitalize(std::string_view text) {
  if (text.empty()) return {};
  const std::string_view first = first_character(text);
  return change_case(first, utf8proc_totitle) + lower(text.substr(first.size()));
}

std::string title(std::string_view text) {
  if (count_characters(text) != std::ssize(text)) unsupported("title case for text that is not ASCII");
  std::string result;
  bool in_word = false;
  for (const std::string_view character : characters_of(text)) {
    result += in_word ? lower(character) : upper(character);
    in_word = lower(character) != upper(character);
  }
  return result;
}

std::string escape_html(std::string_view text) {
  std::string result(text);
  for (const auto& [plain, escaped] : {std::pair("&", "&amp;"), std::pair("<", "&lt;"), std::pair(">", "&gt;"),
                                       std::pair("'", "&#39;"), std::pair("\"", "&#34;")}) {
    result = replace(result, plain, escaped, -1);
  }
  return result;
}

}  // namespace lockstep::jinja
