#pragma once

// Which key of JSON Lines holds the documents.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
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
  std::vector remarks{
      fmt::format("That is the key {} alone. To train on another, name it with --field.", quote(*text.field))};
  constexpr std::array keys_of_turns{"prompt", "instruction", "input",    "question",
                                     "answer", "completion",  "response", "output"};
  if (!setting.data.model_folder && std::ranges::count(keys_of_turns, *text.field) > 0) {
    remarks.emplace_back("To teach a model to answer the rows' questions, name a chat model with --from.");
  }
  return remarks;
}

}  // namespace lockstep
