#include "tokenizer/regex/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"
#include "tokenizer/regex/oniguruma.hpp"

namespace lockstep::tokenizers {
namespace {

std::string describe(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  (void)pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::string escaped(std::string_view literal) {
  std::string pattern;
  for (const char byte : literal) {
    pattern += static_cast<uint8_t>(byte) < 0x80 ? fmt::format("\\x{:02X}", int{byte}) : std::string(1, byte);
  }
  return pattern;
}

}  // namespace

Regex::Regex(std::string pattern) { expect(!compile(std::move(pattern)), "PCRE2 was built with Unicode"); }

Regex Regex::literal(std::string_view text) { return Regex(escaped(text)); }

Regex Regex::read(const Part& pattern) {
  const Part text = pattern["String"];
  Regex regex;
  const std::optional<std::string> problem =
      regex.compile(text.is_null() ? from_oniguruma(pattern["Regex"]) : escaped(text.text()));
  if (problem) pattern.reject("is not a pattern that lockstep can follow: " + *problem);
  return regex;
}

std::optional<std::string> Regex::compile(std::string pattern) {
  pattern_ = std::move(pattern);
  const std::string whole = "(*LF)" + pattern_;
  int status = 0;
  size_t place = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(whole.data()), whole.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &status, &place, nullptr),
              pcre2_code_free);
  if (code_ == nullptr) return describe(status);
  // Where machine code may not be made, PCRE2 interprets the pattern instead.
  (void)pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  return std::nullopt;
}

std::optional<Regex::Match> Regex::find(std::string_view text, size_t start, uint32_t options) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  expect(match != nullptr, "PCRE2 gets memory for one match");
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                                 options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) refuse("the tokenizer's pattern {} fails on this text: {}.", quote(pattern_), describe(status));
  const size_t* bounds = pcre2_get_ovector_pointer(match.get());
  return Match{.start = bounds[0], .end = bounds[1]};
}

void Regex::partition(std::string_view text, const std::function<void(std::string_view, bool)>& on_piece) const {
  if (text.empty()) return;
  size_t given = 0;
  bool has_matched = false;
  for (size_t start = 0; const std::optional<Match> match = find(text, start, 0);) {
    // An empty match that touches the one before does not count.
    if (has_matched && match->end == given) {
      if (start == text.size()) break;
      start += utf8_length(text.substr(start));
      continue;
    }
    if (match->start > given) on_piece(text.substr(given, match->start - given), false);
    on_piece(text.substr(match->start, match->end - match->start), true);
    start = given = match->end;
    has_matched = true;
  }
  if (given < text.size()) on_piece(text.substr(given), false);
}

size_t Regex::length_at(std::string_view text, size_t start) const {
  const std::optional<Match> match = find(text, start, PCRE2_ANCHORED);
  return match ? match->end - start : 0;
}

}  // namespace lockstep::tokenizers
