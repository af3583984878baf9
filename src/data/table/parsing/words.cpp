#include "data/table/parsing/words.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>

#include "data/table/parsing/numbers.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

/// Up to seven bytes after their count, or else a hash with its top bit set.
uint64_t tag_of(std::string_view word) {
  if (word.size() >= sizeof(uint64_t)) return std::hash<std::string_view>()(word) | (uint64_t{1} << 63U);
  uint64_t tag = word.size();
  for (const char c : word) tag = (tag << 8U) | static_cast<uint8_t>(c);
  return tag;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break_space = "\u00A0";
  const auto is_space = [](char c) { return static_cast<uint8_t>(c) <= ' '; };
  while (!text.empty()) {
    if (is_space(text.front())) {
      text.remove_prefix(1);
    } else if (is_space(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(no_break_space)) {
      text.remove_prefix(no_break_space.size());
    } else if (text.ends_with(no_break_space)) {
      text.remove_suffix(no_break_space.size());
    } else {
      break;
    }
  }
  return text;
}

std::string fold(std::string_view text, bool keep_case) {
  const int flags = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE | UTF8PROC_STRIPCC |
                    (keep_case ? 0 : UTF8PROC_CASEFOLD);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                               &mapped, static_cast<utf8proc_option_t>(flags));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  // A name from the command line may not be UTF-8.
  if (length < 0) return std::string(text);
  std::string folded(trim({reinterpret_cast<const char*>(mapped), static_cast<size_t>(length)}));
  folded.erase(std::unique(folded.begin(), folded.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
               folded.end());
  return folded;
}

std::string category_key(std::string_view spelling, bool keep_case) {
  std::string folded = fold(spelling, keep_case);
  if (folded.size() > 1 && folded.back() == '.') folded.pop_back();
  return as_plain_whole_number(folded).value_or(folded);
}

WordOrder order_of(std::string_view word) {
  constexpr size_t digits_compared = 20;
  const std::optional<Number> number = parse_number(word);
  std::string padded;
  for (size_t at = 0; at < word.size();) {
    const size_t digits = std::min(word.find_first_not_of("0123456789", at), word.size()) - at;
    if (digits > 0 && digits < digits_compared) padded.append(digits_compared - digits, '0');
    padded += word.substr(at, std::max<size_t>(digits, 1));
    at += std::max<size_t>(digits, 1);
  }
  return {number ? number->value : std::numeric_limits<double>::infinity(), padded, std::string(word)};
}

std::string excerpt(std::string_view text) {
  size_t length = 60;
  if (text.size() <= length) return quote(text);
  while (length > 0 && (static_cast<uint8_t>(text[length]) & 0xC0U) == 0x80) --length;  // Within a character.
  return quote(std::string(text.substr(0, length)) + "…");
}

std::string list_some(std::span<const std::string> items, size_t most) {
  std::string text;
  for (const std::string& item : items.first(std::min(items.size(), most))) text += (text.empty() ? "" : ", ") + item;
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

size_t Dictionary::first_slot(uint64_t tag) const { return random_bits(tag, 0) & (slots_.size() - 1); }

size_t Dictionary::slot_of(std::string_view word, uint64_t tag) const {
  for (size_t at = first_slot(tag);; at = (at + 1) & (slots_.size() - 1)) {
    const Slot& slot = slots_[at];
    if (slot.id < 0 || (slot.tag == tag && (word.size() < sizeof tag || words_[slot.id] == word))) return at;
  }
}

void Dictionary::foresee(std::string_view word) const { __builtin_prefetch(&slots_[first_slot(tag_of(word))]); }

int32_t Dictionary::add(std::string_view word) {
  const uint64_t tag = tag_of(word);
  Slot& slot = slots_[slot_of(word, tag)];
  if (slot.id >= 0) return slot.id;
  slot = {.tag = tag, .id = static_cast<int32_t>(words_.size())};
  words_.emplace_back(word);
  if (2 * words_.size() > slots_.size()) {
    for (const Slot& old : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (old.id >= 0) slots_[slot_of(words_[old.id], old.tag)] = old;
    }
  }
  return static_cast<int32_t>(words_.size() - 1);
}

std::optional<int32_t> Dictionary::find(std::string_view word) const {
  const int32_t id = slots_[slot_of(word, tag_of(word))].id;
  return id >= 0 ? std::optional(id) : std::nullopt;
}

}  // namespace lockstep
