#include "tokenizer/byte_level.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace lockstep::tokenizers {
namespace {

constexpr std::array<int, 256> alphabet = [] {
  std::array<int, 256> letters{};
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : next_stand_in++;
  }
  return letters;
}();

constexpr std::array<std::array<char, 2>, 256> alphabet_in_utf8 = [] {
  std::array<std::array<char, 2>, 256> letters{};
  for (size_t byte = 0; byte < letters.size(); ++byte) {
    const int letter = alphabet[byte];
    letters[byte] = {static_cast<char>(letter < 0x80 ? letter : 0xC0 + (letter / 64)),
                     static_cast<char>(letter < 0x80 ? 0 : 0x80 + (letter % 64))};
  }
  return letters;
}();

}  // namespace

std::string_view letter_of(char byte) {
  const std::array<char, 2>& letter = alphabet_in_utf8[static_cast<uint8_t>(byte)];
  return {letter.data(), letter.back() == 0 ? size_t{1} : size_t{2}};
}

std::optional<std::string> bytes_spelt_by(std::string_view letters) {
  std::string bytes;
  for (size_t at = 0; at < letters.size(); ++at) {
    int letter = static_cast<uint8_t>(letters[at]);
    if (letter >= 0xC0 && at + 1 < letters.size()) {
      letter = ((letter - 0xC0) * 64) + (static_cast<uint8_t>(letters[++at]) % 64);
    }
    const auto byte = std::ranges::find(alphabet, letter) - alphabet.begin();
    if (byte == std::ssize(alphabet)) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace lockstep::tokenizers
