#include "tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lockstep/core/error.hpp"

namespace lockstep::tokenizers {
namespace {

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// ASCII is in every form already, and joins nothing before it. So utf8proc, which is slow, sees only the rest.
std::string in_form(std::string_view text, int form) {
  std::string result;
  for (auto done = text.begin(); done != text.end();) {
    auto first = std::find_if_not(done, text.end(), is_ascii);
    if (first == text.end()) return result.append(done, first);
    const auto end = std::find_if(first, text.end(), is_ascii);
    if (first != done) --first;  // It may take an accent.
    utf8proc_uint8_t* changed = nullptr;
    const auto length = utf8proc_map(bytes_of({first, end}), end - first, &changed,
                                     static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE));
    const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(changed, std::free);
    if (length < 0) refuse("cannot normalize the text: {}", utf8proc_errmsg(length));
    result.append(done, first).append(reinterpret_cast<const char*>(changed), length);
    done = end;
  }
  return result;
}

std::string in_lowercase(std::string_view text) {
  constexpr utf8proc_int32_t capital_i_with_dot = 0x130;
  std::string result;
  while (!text.empty()) {
    utf8proc_int32_t letter = 0;
    text.remove_prefix(utf8proc_iterate(bytes_of(text), std::ssize(text), &letter));
    std::array<utf8proc_uint8_t, 4> lower{};
    const auto length = utf8proc_encode_char(utf8proc_tolower(letter), lower.data());
    result.append(reinterpret_cast<const char*>(lower.data()), length);
    if (letter == capital_i_with_dot) result += "\u0307";  // The one letter that becomes two.
  }
  return result;
}

std::string replaced(std::string_view text, const Regex& pattern, std::string_view content) {
  std::string result;
  pattern.partition(text, [&](std::string_view piece, bool is_match) { result += is_match ? content : piece; });
  return result;
}

}  // namespace

Normalizer::Normalizer(const Part& description) {
  for (const Part& step : description.steps("normalizers")) add(step);
}

void Normalizer::add(const Part& step) {
  using enum Step::Kind;
  const auto remove = [&](std::string pattern) {
    steps_.push_back({.kind = replace, .pattern = Regex(std::move(pattern))});
  };
  const std::string& type = step["type"].text();
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const int form = type.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
    steps_.push_back({.kind = unicode_form, .form = type.starts_with("NFK") ? form | UTF8PROC_COMPAT : form});
  } else if (type == "Lowercase") {
    steps_.push_back({.kind = lowercase});
  } else if (type == "Prepend") {
    steps_.push_back({.kind = prepend, .content = step["prepend"].text()});
  } else if (type == "Replace") {
    steps_.push_back({.kind = replace, .pattern = Regex::read(step["pattern"]), .content = step["content"].text()});
  } else if (type == "StripAccents") {
    remove(R"(\p{M})");
  } else if (type == "Strip") {
    if (step["strip_left"].flag_or(true)) remove(fmt::format(R"(\A[{}]+)", white_space));
    if (step["strip_right"].flag_or(true)) remove(fmt::format(R"((?<![{0}])[{0}]++\z)", white_space));
  } else {
    step["type"].reject_as_unsupported();
  }
}

std::string Normalizer::apply(std::string_view text) const {
  std::string result(text);
  for (const Step& step : steps_) {
    if (result.empty()) break;
    switch (step.kind) {
      case Step::Kind::unicode_form: result = in_form(result, step.form); break;
      case Step::Kind::lowercase: result = in_lowercase(result); break;
      case Step::Kind::prepend: result.insert(0, step.content); break;
      case Step::Kind::replace: result = replaced(result, step.pattern, step.content); break;
    }
  }
  return result;
}

}  // namespace lockstep::tokenizers
