#include <algorithm>
#include <charconv>

#include "core/config_state.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

// Both `model.layers[2].p` and `model.layers.2.p` give {model, layers, 2, p}.
std::vector<std::string> split_key(std::string_view key) {
  std::vector<std::string> parts(1);
  for (const char letter : key) {
    if (letter == '.' || letter == '[') {
      parts.emplace_back();
    } else if (letter != ']') {
      parts.back() += letter;
    }
  }
  return parts;
}

Json parse_value(const std::string& text, const std::string& origin) {
  // What opens like a list or an object is meant as JSON, so its mistakes must not turn it into a string.
  if (text.starts_with('{') || text.starts_with('[') || Json::accept(text)) return parse_json(text, origin);
  return text;
}

}  // namespace

std::string apply_override(Json& document, const std::string& assignment) {
  const std::string origin = "--set " + quote(assignment);
  const size_t equals = assignment.find('=');
  const std::vector<std::string> parts = split_key(std::string_view(assignment).substr(0, equals));
  if (equals == std::string::npos || std::ranges::any_of(parts, &std::string::empty)) {
    refuse("{} is not KEY=VALUE.\n  Write it as in --set optimizer.lr=0.1", origin);
  }

  Json* target = &document;
  std::string name;
  for (const std::string& part : parts) {
    if (target->is_array()) {
      size_t index = 0;
      const auto [end, status] = std::from_chars(part.data(), part.data() + part.size(), index);
      if (status != std::errc() || end != part.data() + part.size() || index >= target->size()) {
        refuse("{}: {} is a list of {}, counted from 0, and has no entry {}", origin, quote(name), target->size(),
               quote(part));
      }
      target = &(*target)[index];
      name += fmt::format("[{}]", index);
    } else if (target->is_object() || target->is_null()) {
      target = &(*target)[part];
      name += (name.empty() ? "" : ".") + part;
    } else {
      refuse("{}: {} is a single value, and has no key {}", origin, quote(name), quote(part));
    }
  }
  *target = parse_value(assignment.substr(equals + 1), origin);
  return name;
}

}  // namespace lockstep
