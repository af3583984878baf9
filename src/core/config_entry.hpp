#pragma once

#include <algorithm>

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
    if (std::ranges::count(section_.declared, key) == 0) {
      section_.declared.push_back(key);
      state_.declarations[declaration()] = Json::object();
    }
    given_ = section_.value_of(key);
    is_inherited_ = given_ == nullptr && section_.outer != nullptr;
    if (is_inherited_) given_ = section_.outer->value_of(key);
  }

  const Json* given() const { return given_; }
  std::string name() const { return section_.full_name(key_); }
  Json::json_pointer place() const { return section_.place / key_; }
  Json::json_pointer declaration() const { return section_.declaration / "properties" / key_; }

  /// Adds JSON Schema keywords to what is known of this key. `required` and `selects` are the schema writer's own.
  void declare(const Json& keywords, std::string_view help = "") const {
    Json& known = state_.declarations[declaration()];
    known.update(keywords);
    if (!help.empty()) known["description"] = help;
    if (is_inherited_) known["$comment"] = "inherited";
  }

  template <typename T>
  T resolve(T value) const {
    if (!is_inherited_) state_.resolved[place()] = value;
    return value;
  }

  void reject(const std::string& problem) const { record(quote(name()) + " " + problem); }
  void reject_value(const std::string& expected) const {
    if (is_inherited_) return;  // The outer section has said so.
    reject(fmt::format("must be {}, but is {}.", expected, show_json(*given_)));
  }
  void report_missing(std::string_view help) const { record(fmt::format("missing key {}: {}.", quote(name()), help)); }

  /// A single value stands for a list of one.
  Json as_list() const { return given_->is_array() ? *given_ : Json::array({*given_}); }
  /// What a relative path starts from.
  std::filesystem::path base_folder() const {
    return is_overridden() ? std::filesystem::current_path() : state_.folder;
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
  bool is_inherited_ = false;
};

}  // namespace lockstep
