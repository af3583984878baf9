#pragma once

#include <nlohmann/json.hpp>

#include <deque>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "lockstep/core/config.hpp"

namespace lockstep {

struct SectionState {
  std::string name;
  const Json* given = nullptr;          ///< Null if the section is absent.
  Json::json_pointer place{""};         ///< Where it stands in `ConfigState::resolved`.
  Json::json_pointer declaration{""};   ///< And where in `ConfigState::declarations`.
  const SectionState* outer = nullptr;  ///< Where its absent keys are read, if anywhere.
  std::vector<std::string> declared;
  bool muted = false;  ///< It is wrong as a whole, and remarks on its keys would only be noise.

  /// Null if the key is absent, or its value is `null`.
  const Json* value_of(const std::string& key) const {
    return given != nullptr && given->contains(key) && !given->at(key).is_null() ? &given->at(key) : nullptr;
  }
  std::string full_name(const std::string& key) const { return name.empty() ? key : name + "." + key; }
};

struct ConfigState {
  std::string origin;
  std::filesystem::path folder;
  Json given;
  Json resolved = Json::object();
  Json declarations = Json::object();
  std::vector<std::string> overridden;  ///< The full names of the keys that --set gave.
  std::deque<SectionState> sections;
  std::vector<std::string> mistakes;
  bool files_may_be_missing = false;
};

/// Goes on past a key that appears twice, unless `on_repeated_key` throws.
Json parse_json(std::string_view text, std::string_view origin, ExitCode on_failure,
                const std::function<void(const std::string& fault)>& on_repeated_key);

/// Applies one KEY=VALUE to `document`, and returns the key's full name.
std::string apply_override(Json& document, const std::string& assignment);

}  // namespace lockstep
