#pragma once

// GPT-2's alphabet of one letter for each byte. A visible Latin-1 byte is that character, and the other bytes are the
// characters from U+0100 on, in turn.

#include <optional>
#include <string>
#include <string_view>

namespace lockstep::tokenizers {

std::string_view letter_of(char byte);

/// Nothing if one of `letters` is not of the alphabet.
std::optional<std::string> bytes_spelt_by(std::string_view letters);

}  // namespace lockstep::tokenizers
