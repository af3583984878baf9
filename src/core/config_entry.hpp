#pragma once

#include <algorithm>
#include <cstdlib>

#include "core/config_state.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {

/// A value as a message quotes it.
inline std::string show_json(const Json& value) {
  constexpr size_t longest = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() <= longest ? text : text.substr(0, longest) + "...";
}

/// One declared key of one section: its given value, and where its result and its mistakes go.
class ConfigEntry {
 public:
  ConfigEntry(ConfigState& state, size_t section, const std::string& key)
      : state_(state), section_(state.sections[section]), key_(key) {
    if (std::ranges::count(section_.declared, key) == 0) section_.declared.push_back(key);
    if (section_.given != nullptr && section_.given->contains(key) && !section_.given->at(key).is_null()) {
      given_ = &section_.given->at(key);
    }
  }

  const Json* given() const { return given_; }
  std::string name() const { return section_.full_name(key_); }
  Json::json_pointer place() const { return section_.place / key_; }

  template <typename T>
  T resolve(T value) const {
    state_.resolved[place()] = value;
    return value;
  }

  void reject(const std::string& problem) const { record(quote(name()) + " " + problem); }
  void reject_value(const std::string& expected) const {
    reject(fmt::format("must be {}, but is {}.", expected, show_json(*given_)));
  }
  void report_missing(std::string_view help) const { record(fmt::format("missing key {}: {}.", quote(name()), help)); }

  /// A non-empty string, with `~` expanded, made absolute against `base`.
  std::optional<std::filesystem::path> path(const std::filesystem::path& base) const {
    if (!given_->is_string() || given_->get<std::string>().empty()) {
      reject_value("a path");
      return std::nullopt;
    }
    std::string text = given_->get<std::string>();
    const char* home = std::getenv("HOME");
    if (home != nullptr && (text == "~" || text.starts_with("~/"))) text.replace(0, 1, home);
    // Unlike a lexical clean-up, this follows links before it applies "..", as the system does.
    std::error_code unreadable;
    const std::filesystem::path real = std::filesystem::weakly_canonical(base / text, unreadable);
    return resolve((unreadable ? base / text : real).string());
  }

  bool is_overridden() const {
    const std::string full = name();
    return std::ranges::any_of(state_.overridden, [&](const std::string& key) {
      return full == key || full.starts_with(key + ".") || full.starts_with(key + "[");
    });
  }

 private:
  void record(std::string mistake) const {
    if (!section_.muted) state_.mistakes.push_back(std::move(mistake));
  }

  ConfigState& state_;
  SectionState& section_;
  std::string key_;
  const Json* given_ = nullptr;
};

}  // namespace lockstep
