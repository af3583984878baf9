#pragma once

// Which key of JSON Lines holds the documents.

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "init/setting.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {

/// The key `field` and a comma, unless its default will do.
inline std::string field_key(const TextOutline& text) {
  return text.field && text.field != "text" ? fmt::format("\"field\": {}, ", Json(*text.field).dump()) : "";
}

inline std::vector<std::string> remarks_on_field(const TextOutline& text, const Setting& setting) {
  if (!text.field || text.field == "text" || setting.data.field) return {};
  return {fmt::format("That is the key {} alone. To train on another, name it with --field.", quote(*text.field))};
}

}  // namespace lockstep
