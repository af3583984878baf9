#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// Gathers bytes into whole UTF-8 characters, since a token may end within one. As the Unicode standard advises, each
/// stray byte and each character that breaks off becomes one U+FFFD.
class WholeCharacters {
 public:
  /// Returns the characters that `bytes` complete.
  std::string add(std::string_view bytes);
  /// Returns what stands for a character that has begun, if one has.
  std::string finish();

 private:
  std::string begun_;
};

}  // namespace lockstep
