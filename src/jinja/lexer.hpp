#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jinja/value.hpp"

namespace lockstep::jinja {

struct Token {
  enum class Kind { text, begin_output, begin_statement, end_tag, name, literal, symbol, end };

  Kind kind = Kind::end;
  std::string text;
  Value value;  ///< Of a literal.
  int line = 0;
};

/// Whitespace is already trimmed as by `trim_blocks`, `lstrip_blocks` and each tag's signs. The last token is an `end`.
/// `line` follows the work, so that a `Fault` can be placed.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace lockstep::jinja
