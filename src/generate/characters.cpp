#include "generate/characters.hpp"

#include <utility>

namespace lockstep {
namespace {

constexpr std::string_view replacement = "\xEF\xBF\xBD";

// 0 for a byte that starts no character.
size_t length_from(unsigned char first) {
  if (first < 0x80) return 1;
  if (first < 0xC2 || first > 0xF4) return 0;
  if (first < 0xE0) return 2;
  return first < 0xF0 ? 3 : 4;
}

bool continues(std::string_view begun, unsigned char next) {
  // The second byte rules out overlong forms, surrogates, and numbers past U+10FFFF.
  if (begun == "\xE0") return next >= 0xA0 && next <= 0xBF;
  if (begun == "\xED") return next >= 0x80 && next <= 0x9F;
  if (begun == "\xF0") return next >= 0x90 && next <= 0xBF;
  if (begun == "\xF4") return next >= 0x80 && next <= 0x8F;
  return next >= 0x80 && next <= 0xBF;
}

}  // namespace

std::string WholeCharacters::add(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!continues(begun_, byte)) text += finish();
    begun_ += byte;
    const size_t length = length_from(begun_.front());
    if (length == 0) text += finish();
    if (length == begun_.size()) text += std::exchange(begun_, "");
  }
  return text;
}

std::string WholeCharacters::finish() { return std::string(std::exchange(begun_, "").empty() ? "" : replacement); }

}  // namespace lockstep
