#include <algorithm>

#include "core/config_entry.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string describe_wrong_choice(const Json& given, const ChoiceOption& option) {
  const std::string word = given.is_string() ? given.get<std::string>() : "";
  const std::string choices = join_words(option.choices, "or");
  if (std::ranges::count(option.unbuilt, word) > 0) {
    return fmt::format("is {}, which is not built yet. Use {}.", show_json(given), choices);
  }
  std::optional<std::string> meant = word.empty() ? std::nullopt : closest_word(word, option.choices);
  for (const auto& [misnomer, choice] : option.misnomers) {
    if (word == misnomer) meant = choice;
  }
  return fmt::format("must be {}, but is {}.{}", choices, show_json(given),
                     meant ? " Did you mean " + quote(*meant) + "?" : "");
}

/// Adds a section for `given` below the section `parent`, and returns its index.
size_t open_section(ConfigState& state, size_t parent, SectionState section) {
  section.muted = section.muted || state.sections[parent].muted;
  if (section.given != nullptr && !section.given->is_object()) {
    if (!section.muted) {
      state.mistakes.push_back(
          fmt::format("{} must be an object, in braces, but is {}.", quote(section.name), show_json(*section.given)));
    }
    section.given = nullptr;
    section.muted = true;
  }
  state.resolved[section.place] = Json::object();
  state.sections.push_back(std::move(section));
  return state.sections.size() - 1;
}

}  // namespace

bool Section::has(const std::string& key) const { return ConfigEntry(*state_, index_, key).given() != nullptr; }

bool Section::has_text(const std::string& key) const {
  const Json* given = ConfigEntry(*state_, index_, key).given();
  return given != nullptr && given->is_string();
}

bool Section::is_overridden(const std::string& key) const { return ConfigEntry(*state_, index_, key).is_overridden(); }

bool Section::flag(const std::string& key, bool fallback, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  if (entry.given() == nullptr) return entry.resolve(fallback);
  if (entry.given()->is_boolean()) return entry.resolve(entry.given()->get<bool>());
  entry.reject_value(fmt::format("true or false ({})", help));
  return fallback;
}

std::string Section::text(const std::string& key, const std::string& fallback, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  if (entry.given() == nullptr) return entry.resolve(fallback);
  if (entry.given()->is_string()) return entry.resolve(entry.given()->get<std::string>());
  entry.reject_value(fmt::format("text in quotes ({})", help));
  return fallback;
}

size_t Section::choice(const std::string& key, const ChoiceOption& option) const {
  const ConfigEntry entry(*state_, index_, key);
  if (entry.given() == nullptr && !option.fallback) {
    entry.report_missing(fmt::format("{} ({})", option.help, join_words(option.choices, "or")));
  } else {
    const Json chosen = entry.given() != nullptr ? *entry.given() : Json(option.fallback.value_or(""));
    for (size_t index = 0; index < option.choices.size(); ++index) {
      if (chosen != option.choices[index]) continue;
      entry.resolve(option.choices[index]);
      return index;
    }
    entry.reject(describe_wrong_choice(chosen, option));
  }
  if (option.selects_keys) state_->sections[index_].muted = true;
  return 0;
}

fs::path Section::file(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  if (entry.given() == nullptr) entry.report_missing(help);
  const std::optional<fs::path> path = optional_path(key, help);
  std::error_code cause;
  if (path && !fs::exists(fs::status(*path, cause))) {
    entry.reject(fmt::format("names {}, which cannot be opened: {}.", quote(path->string()), cause.message()));
  }
  return path.value_or("");
}

std::optional<fs::path> Section::optional_path(const std::string& key, std::string_view /*help*/) const {
  const ConfigEntry entry(*state_, index_, key);
  if (entry.given() == nullptr) return std::nullopt;
  return entry.path(entry.is_overridden() ? fs::current_path() : state_->folder);
}

fs::path Section::output_path(const std::string& key, const std::string& fallback, std::string_view /*help*/) const {
  const ConfigEntry entry(*state_, index_, key);
  if (entry.given() == nullptr) return entry.resolve(fs::absolute(fallback).string());
  return entry.path(fs::current_path()).value_or("");
}

Section Section::section(const std::string& key) const {
  const ConfigEntry entry(*state_, index_, key);
  return {*state_,
          open_section(*state_, index_, {.name = entry.name(), .given = entry.given(), .place = entry.place()})};
}

Section Section::required_section(const std::string& key, std::string_view help) const {
  const Section opened = section(key);
  if (!has(key)) {
    ConfigEntry(*state_, index_, key).report_missing(help);
    state_->sections[opened.index_].muted = true;
  }
  return opened;
}

std::optional<Section> Section::optional_section(const std::string& key) const {
  return has(key) ? std::optional(section(key)) : std::nullopt;
}

std::vector<Section> Section::sections(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  std::vector<Section> opened;
  if (entry.given() == nullptr) {
    entry.report_missing(help);
  } else if (!entry.given()->is_array() || entry.given()->empty()) {
    entry.reject_value("a list of one or more objects");
  } else {
    entry.resolve(Json::array());
    for (size_t i = 0; i < entry.given()->size(); ++i) {
      const SectionState element{
          .name = fmt::format("{}[{}]", entry.name(), i), .given = &entry.given()->at(i), .place = entry.place() / i};
      opened.push_back({*state_, open_section(*state_, index_, element)});
    }
  }
  return opened;
}

void Section::forbid(const std::string& key, const std::string& problem) const {
  const Json* given = state_->sections[index_].given;
  if (given != nullptr && given->contains(key) && has(key)) reject(key, problem);
}

void Section::reject(const std::string& key, const std::string& problem) const {
  ConfigEntry(*state_, index_, key).reject(problem);
}

const std::string& Section::name() const { return state_->sections[index_].name; }

}  // namespace lockstep
