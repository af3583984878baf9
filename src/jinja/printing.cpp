#include "jinja/printing.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "jinja/strings.hpp"

namespace lockstep::jinja {
namespace {

// fmt gives the shortest digits and takes to an exponent where Python does.
std::string float_text(double number) {
  if (!std::isfinite(number)) unsupported("writing a number that is not finite");
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// The letter that follows a backslash for `code`, if `controls` has it.
std::optional<char> escape_letter(int32_t code, std::string_view controls, std::string_view letters) {
  const size_t at = code < 0x80 ? controls.find(static_cast<char>(code)) : std::string_view::npos;
  return at != std::string_view::npos ? std::optional(letters[at]) : std::nullopt;
}

// `str.isprintable`
bool is_printable(int32_t code) {
  const std::string_view category = utf8proc_category_string(code);
  return code == ' ' || (category.front() != 'C' && category.front() != 'Z');
}

std::string string_repr(std::string_view text) {
  const auto has = [&](char mark) { return text.find(mark) != std::string_view::npos; };
  const char mark = has('\'') && !has('"') ? '"' : '\'';
  std::string result{mark};
  for (const std::string_view character : characters_of(text)) {
    const int32_t code = code_point(character);
    if (const std::optional<char> letter = code == mark ? mark : escape_letter(code, "\\\n\r\t", "\\nrt")) {
      result += {'\\', *letter};
    } else if (is_printable(code)) {
      result += character;
    } else if (code <= 0xFF) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  }
  return result + mark;
}

std::string repr(const Value& value) {
  if (value.is<Undefined>()) return "Undefined";
  return value.string() != nullptr ? string_repr(value.as_text()) : to_text(value);
}

std::string json_string(std::string_view text, bool ensure_ascii) {
  std::string result = "\"";
  for (const std::string_view character : characters_of(text)) {
    const int32_t code = code_point(character);
    if (const std::optional<char> letter = escape_letter(code, "\"\\\n\r\t\b\f", "\"\\nrtbf")) {
      result += {'\\', *letter};
    } else if (code >= ' ' && (code <= '~' || !ensure_ascii)) {
      result += character;
    } else if (code <= 0xFFFF) {
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) / 0x400), 0xDC00 + (code % 0x400));
    }
  }
  return result + '"';
}

std::string json_text(const Value& value, const JsonStyle& style, const std::string& margin) {
  if (value.string() != nullptr) return json_string(*value.string(), style.ensure_ascii);
  if (value.is<None>()) return "null";
  if (value.is<bool>()) return value.is_true() ? "true" : "false";
  if (value.number()) return to_text(value);

  const std::string inner = margin + style.indent.value_or("");
  std::string members;
  const auto add = [&](const std::string& member) {
    members += (members.empty() ? "" : style.item_separator) + inner + member;
    check_size(members.size());
  };
  if (const auto* sequence = value.get<Sequence>(); sequence != nullptr && sequence->is_list_or_tuple()) {
    for (const Value& item : sequence->items) add(json_text(item, style, inner));
    return members.empty() ? "[]" : '[' + members + margin + ']';
  }
  if (!value.is<Dict>()) fault("it cannot write {} as JSON", value.describe());
  Entries entries = value.get<Dict>()->entries;
  if (style.sort_keys) std::ranges::sort(entries, std::less(), &Entries::value_type::first);
  for (const auto& [key, member] : entries) {
    const std::string name = key.string() != nullptr ? *key.string() : json_text(key, style, inner);
    add(json_string(name, style.ensure_ascii) + style.key_separator + json_text(member, style, inner));
  }
  return members.empty() ? "{}" : '{' + members + margin + '}';
}

}  // namespace

std::string to_text(const Value& value) {
  if (value.string() != nullptr) return *value.string();
  if (value.is<Undefined>()) return {};
  if (value.is<None>()) return "None";
  if (value.is<bool>()) return value.is_true() ? "True" : "False";
  if (value.integer()) return std::to_string(*value.integer());
  if (value.number()) return float_text(*value.number());

  std::vector<std::string> members;
  if (const auto* dict = value.get<Dict>()) {
    for (const auto& [key, member] : dict->entries) members.push_back(repr(key) + ": " + repr(member));
    return fmt::format("{{{}}}", fmt::join(members, ", "));
  }
  const auto* sequence = value.get<Sequence>();
  if (sequence == nullptr || !sequence->is_list_or_tuple()) unsupported("writing " + value.describe());
  for (const Value& item : sequence->items) members.push_back(repr(item));
  if (sequence->kind == SequenceKind::list) return fmt::format("[{}]", fmt::join(members, ", "));
  return fmt::format("({}{})", fmt::join(members, ", "), members.size() == 1 ? "," : "");
}

std::string to_json(const Value& value, const JsonStyle& style) {
  return json_text(value, style, style.indent ? "\n" : "");
}

}  // namespace lockstep::jinja
