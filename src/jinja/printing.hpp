#pragma once

#include <optional>
#include <string>

#include "jinja/value.hpp"

namespace lockstep::jinja {

/// Python's `str`, which is what `{{ value }}` writes.
std::string to_text(const Value& value);

/// The arguments of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

std::string to_json(const Value& value, const JsonStyle& style);

}  // namespace lockstep::jinja
