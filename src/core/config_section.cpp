#include <algorithm>
#include <cstdlib>

#include "core/config_entry.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string describe_wrong_choice(const Json& given, const ChoiceOption& option) {
  const std::string word = given.is_string() ? given.get<std::string>() : "";
  const std::string choices = join_words(option.choices, "or");
  std::optional<std::string> meant = word.empty() ? std::nullopt : closest_word(word, option.choices);
  for (const auto& [misnomer, choice] : option.misnomers) {
    if (word == misnomer) meant = choice;
  }
  return fmt::format("must be {}, but is {}.{}", choices, show_json(given),
                     meant ? " Did you mean " + quote(*meant) + "?" : "");
}

Json required() { return {{"required", true}}; }
Json text_schema() { return {{"type", "string"}}; }
Json path_schema() { return {{"type", "string"}, {"title", "path"}}; }
Json one_or_more(const Json& element) { return {{"anyOf", {{{"type", "array"}, {"items", element}}, element}}}; }

bool is_path(const Json& given) {
  return given.is_string() && !given.get<std::string>().empty() &&
         given.get<std::string>().find('\0') == std::string::npos;
}

std::string absolute_path(const Json& given, const fs::path& base) {
  std::string text = given.get<std::string>();
  const char* home = std::getenv("HOME");
  if (home != nullptr && (text == "~" || text.starts_with("~/"))) text.replace(0, 1, home);
  // Unlike a lexical clean-up, this follows links before it applies "..", as the system does.
  std::error_code unreadable;
  const fs::path real = fs::weakly_canonical(base / text, unreadable);
  // In Hugging Face's cache, a model's files are links to nameless blobs. Only the link lies beside its config.
  if (const fs::path link = base / text; link.extension() == ".safetensors" && !real.has_extension() && !unreadable) {
    return (fs::weakly_canonical(link.parent_path(), unreadable) / link.filename()).string();
  }
  return (unreadable ? base / text : real).string();
}

std::optional<fs::path> read_path(const ConfigEntry& entry, const fs::path& base) {
  if (is_path(*entry.given())) return entry.resolve(absolute_path(*entry.given(), base));
  entry.reject_value("a path");
  return std::nullopt;
}

void require_existing(const ConfigEntry& entry, const fs::path& path) {
  std::error_code cause;
  if (fs::exists(fs::status(path, cause))) return;
  entry.reject(fmt::format("names {}, which cannot be opened: {}. Correct it, or give another by --set.",
                           quote(path.string()), cause.message()));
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

bool Section::allows_missing_files() const { return state_->files_may_be_missing; }

bool Section::flag(const std::string& key, bool fallback, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare({{"type", "boolean"}, {"default", fallback}}, help);
  if (entry.given() == nullptr) return entry.resolve(fallback);
  if (entry.given()->is_boolean()) return entry.resolve(entry.given()->get<bool>());
  entry.reject_value(fmt::format("true or false ({})", help));
  return fallback;
}

std::optional<bool> Section::flag_or_auto(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  const Json kinds = Json::array({Json{{"type", "boolean"}}, Json{{"enum", Json::array({"auto"})}}});
  entry.declare({{"anyOf", kinds}, {"default", "auto"}}, help);
  if (entry.given() != nullptr && entry.given()->is_boolean()) return entry.resolve(entry.given()->get<bool>());
  if (entry.given() != nullptr && *entry.given() != "auto") {
    entry.reject_value(fmt::format("true, false or \"auto\" ({})", help));
  }
  entry.resolve("auto");
  return std::nullopt;
}

std::string Section::text(const std::string& key, const std::string& fallback, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(text_schema(), help);
  if (entry.given() == nullptr) return entry.resolve(fallback);
  if (entry.given()->is_string()) return entry.resolve(entry.given()->get<std::string>());
  entry.reject_value(fmt::format("text in quotes ({})", help));
  return fallback;
}

std::string Section::required_text(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(required());
  if (entry.given() == nullptr) entry.report_missing(help);
  return optional_text(key, help).value_or("");
}

std::optional<std::string> Section::optional_text(const std::string& key, std::string_view help) const {
  ConfigEntry(*state_, index_, key).declare(text_schema(), help);
  return has(key) ? std::optional(text(key, "", help)) : std::nullopt;
}

std::vector<std::string> Section::texts(const std::string& key, std::string_view help,
                                        const std::vector<std::string>& fallback) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(one_or_more(text_schema()), help);
  if (entry.given() == nullptr) return fallback.empty() ? fallback : entry.resolve(fallback);
  const Json list = entry.as_list();
  if (std::all_of(list.begin(), list.end(), [](const Json& element) { return element.is_string(); })) {
    return entry.resolve(list.get<std::vector<std::string>>());
  }
  entry.reject_value(fmt::format("a list of texts in quotes ({})", help));
  return {};
}

Json Section::object(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  // A bare type would declare a section, whose keys are known.
  entry.declare({{"anyOf", Json::array({Json{{"type", "object"}}})}}, help);
  if (entry.given() == nullptr) return Json::object();
  if (entry.given()->is_object()) return entry.resolve(*entry.given());
  entry.reject_value(fmt::format("an object, in braces ({})", help));
  return Json::object();
}

size_t Section::choice(const std::string& key, const ChoiceOption& option) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare({{"enum", option.choices}, {"selects", option.selects_keys}}, option.help);
  entry.declare(option.fallback ? Json{{"default", *option.fallback}} : required());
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
  entry.declare(required());
  if (entry.given() == nullptr) entry.report_missing(help);
  const std::optional<fs::path> path = optional_path(key, help);
  if (path && !state_->files_may_be_missing) require_existing(entry, *path);
  return path.value_or("");
}

std::vector<fs::path> Section::files(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(one_or_more(path_schema()), help);
  entry.declare(required());
  if (entry.given() == nullptr) {
    entry.report_missing(help);
    return {};
  }
  std::vector<std::string> paths;
  const Json list = entry.as_list();
  for (const Json& element : list) {
    if (is_path(element)) paths.push_back(absolute_path(element, entry.base_folder()));
  }
  if (paths.empty() || paths.size() < list.size()) {
    entry.reject_value("a list of one or more paths");
    return {};
  }
  for (const std::string& path : entry.resolve(paths)) {
    if (!state_->files_may_be_missing) require_existing(entry, path);
  }
  return {paths.begin(), paths.end()};
}

std::optional<fs::path> Section::optional_path(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(path_schema(), help);
  if (entry.given() == nullptr) return std::nullopt;
  return read_path(entry, entry.base_folder());
}

fs::path Section::output_path(const std::string& key, const std::string& fallback, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(path_schema(), help);
  if (entry.given() == nullptr) return entry.resolve(fs::absolute(fallback).string());
  return read_path(entry, fs::current_path()).value_or("");
}

Section Section::section(const std::string& key) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare({{"type", "object"}});
  return {
      *state_,
      open_section(
          *state_, index_,
          {.name = entry.name(), .given = entry.given(), .place = entry.place(), .declaration = entry.declaration()})};
}

Section Section::required_section(const std::string& key, std::string_view help) const {
  const Section opened = section(key);
  const ConfigEntry entry(*state_, index_, key);
  entry.declare(required(), help);
  if (entry.given() == nullptr) {
    entry.report_missing(help);
    state_->sections[opened.index_].muted = true;
  }
  return opened;
}

std::optional<Section> Section::optional_section(const std::string& key) const {
  ConfigEntry(*state_, index_, key).declare({{"type", "object"}});
  return has(key) ? std::optional(section(key)) : std::nullopt;
}

std::vector<Section> Section::sections(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  entry.declare({{"type", "array"}}, help);
  entry.declare(required());
  std::vector<Section> opened;
  if (entry.given() == nullptr) {
    entry.report_missing(help);
  } else if (!entry.given()->is_array() || entry.given()->empty()) {
    entry.reject_value("a list of one or more objects");
  } else {
    entry.resolve(Json::array());
    for (size_t i = 0; i < entry.given()->size(); ++i) {
      const SectionState element{.name = fmt::format("{}[{}]", entry.name(), i),
                                 .given = &entry.given()->at(i),
                                 .place = entry.place() / i,
                                 .declaration = entry.declaration() / "items" / i};
      opened.push_back({*state_, open_section(*state_, index_, element)});
    }
  }
  return opened;
}

std::vector<Section> Section::optional_sections(const std::string& key, std::string_view help) const {
  const ConfigEntry entry(*state_, index_, key);
  const bool is_empty = entry.given() == nullptr || *entry.given() == Json::array();
  std::vector<Section> opened = is_empty ? std::vector<Section>() : sections(key, help);
  entry.declare({{"type", "array"}, {"required", false}}, help);
  return opened;
}

std::vector<std::string> Section::one_or_named(
    const std::string& key, const std::function<void(const Section&, const std::string&)>& read) const {
  const ConfigEntry entry(*state_, index_, key);
  std::vector<std::string> names;
  if (entry.given() != nullptr && entry.given()->is_object()) {
    for (const auto& item : entry.given()->items()) {
      if (!item.value().is_null()) names.push_back(item.key());
    }
  }
  if (!names.empty()) {
    const Section named = section(key);
    for (const std::string& name : names) read(named, name);
    return names;
  }
  read(*this, key);
  Json& declared = state_->declarations[entry.declaration()];
  Json one = Json::object();
  for (const char* keyword : {"type", "title"}) {
    if (declared.contains(keyword)) one[keyword] = declared.at(keyword);
    declared.erase(keyword);
  }
  declared["anyOf"] = Json::array({one, {{"type", "object"}, {"additionalProperties", one}}});
  return names;
}

void Section::inherit_from(const Section& outer) const {
  state_->sections[index_].outer = &state_->sections[outer.index_];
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
