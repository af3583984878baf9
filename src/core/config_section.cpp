#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "core/config_state.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::string show(const Json& value) {
  constexpr size_t longest = 60;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() <= longest ? text : text.substr(0, longest) + "...";
}

/// One declared key of one section: its given value, and where its result and its mistakes go.
class Entry {
 public:
  Entry(ConfigState& state, size_t section, const std::string& key)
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
    reject(fmt::format("must be {}, but is {}.", expected, show(*given_)));
  }
  void report_missing(std::string_view help) const { record(fmt::format("missing key {}: {}.", quote(name()), help)); }

  /// A non-empty string, with `~` expanded, made absolute against `base`.
  std::optional<fs::path> path(const fs::path& base) const {
    if (!given_->is_string() || given_->get<std::string>().empty()) {
      reject_value("a path");
      return std::nullopt;
    }
    std::string text = given_->get<std::string>();
    const char* home = std::getenv("HOME");
    if (home != nullptr && (text == "~" || text.starts_with("~/"))) text.replace(0, 1, home);
    // Unlike a lexical clean-up, this follows links before it applies "..", as the system does.
    std::error_code unreadable;
    const fs::path real = fs::weakly_canonical(base / text, unreadable);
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

template <typename T>
std::optional<T> as_number(const Json& value) {
  if (!value.is_number()) return std::nullopt;
  if constexpr (std::is_integral_v<T>) {
    if (value.is_number_unsigned() && value.get<uint64_t>() > std::numeric_limits<int64_t>::max()) return std::nullopt;
    // 1e3 is a whole number too, as far as doubles are exact.
    const auto real = value.get<double>();
    if (value.is_number_float() && (real != std::floor(real) || std::abs(real) > 0x1p53)) return std::nullopt;
  }
  return value.get<T>();
}

template <typename T, template <typename> typename Option>
std::optional<T> as_number_in_range(const Json& value, const Option<T>& range) {
  const std::optional<T> number = as_number<T>(value);
  if (!number || (range.min && *number < *range.min) || (range.above && *number <= *range.above) ||
      (range.max && *number > *range.max) || (range.below && *number >= *range.below)) {
    return std::nullopt;
  }
  return number;
}

template <typename T, template <typename> typename Option>
std::string describe_range(const Option<T>& range) {
  std::vector<std::string> bounds;
  if (range.min) bounds.push_back(fmt::format("at least {}", *range.min));
  if (range.above) bounds.push_back(fmt::format("above {}", *range.above));
  if (range.max) bounds.push_back(fmt::format("at most {}", *range.max));
  if (range.below) bounds.push_back(fmt::format("below {}", *range.below));
  return (std::is_integral_v<T> ? "a whole number" : "a number") + (bounds.empty() ? "" : ", " + join_words(bounds));
}

template <typename T>
T read_number(const Entry& entry, const NumberOption<T>& option, const std::string& alternative = "") {
  if (entry.given() == nullptr) {
    if (option.fallback) return entry.resolve(*option.fallback);
    entry.report_missing(option.help);
  } else if (const std::optional<T> number = as_number_in_range(*entry.given(), option)) {
    return entry.resolve(*number);
  } else {
    entry.reject_value(alternative + describe_range(option));
  }
  return option.fallback.value_or(1);
}

template <typename T>
std::vector<T> read_list(const Entry& entry, const ListOption<T>& option) {
  const size_t length = option.length.value_or(1);
  const std::vector<T> harmless = option.fallback.value_or(std::vector<T>(length, 1));
  if (entry.given() == nullptr) {
    if (!option.fallback) entry.report_missing(option.help);
    return entry.resolve(harmless);
  }
  const Json list = entry.given()->is_array() ? *entry.given() : Json(length, *entry.given());
  std::vector<T> numbers;
  for (const Json& element : list) {
    if (const std::optional<T> number = as_number_in_range(element, option)) numbers.push_back(*number);
  }
  if (numbers.empty() || numbers.size() != list.size() || (option.length && numbers.size() != length)) {
    const std::string count = option.length ? std::to_string(length) : "one or more";
    entry.reject_value(fmt::format("a list of {}, each {}", count, describe_range(option)));
    return harmless;
  }
  return entry.resolve(numbers);
}

std::string describe_wrong_choice(const Json& given, const ChoiceOption& option) {
  const std::string word = given.is_string() ? given.get<std::string>() : "";
  const std::string choices = join_words(option.choices, "or");
  if (std::ranges::count(option.unbuilt, word) > 0) {
    return fmt::format("is {}, which is not built yet. Use {}.", show(given), choices);
  }
  std::optional<std::string> meant = word.empty() ? std::nullopt : closest_word(word, option.choices);
  for (const auto& [misnomer, choice] : option.misnomers) {
    if (word == misnomer) meant = choice;
  }
  return fmt::format("must be {}, but is {}.{}", choices, show(given),
                     meant ? " Did you mean " + quote(*meant) + "?" : "");
}

/// Adds a section for `given` below the section `parent`, and returns its index.
size_t open_section(ConfigState& state, size_t parent, SectionState section) {
  section.muted = section.muted || state.sections[parent].muted;
  if (section.given != nullptr && !section.given->is_object()) {
    if (!section.muted) {
      state.mistakes.push_back(
          fmt::format("{} must be an object, in braces, but is {}.", quote(section.name), show(*section.given)));
    }
    section.given = nullptr;
    section.muted = true;
  }
  state.resolved[section.place] = Json::object();
  state.sections.push_back(std::move(section));
  return state.sections.size() - 1;
}

}  // namespace

bool Section::has(const std::string& key) const { return Entry(*state_, index_, key).given() != nullptr; }

bool Section::has_text(const std::string& key) const {
  const Json* given = Entry(*state_, index_, key).given();
  return given != nullptr && given->is_string();
}

bool Section::is_overridden(const std::string& key) const { return Entry(*state_, index_, key).is_overridden(); }

int64_t Section::integer(const std::string& key, const NumberOption<int64_t>& option) const {
  return read_number({*state_, index_, key}, option);
}

double Section::number(const std::string& key, const NumberOption<double>& option) const {
  return read_number({*state_, index_, key}, option);
}

std::optional<int64_t> Section::optional_integer(const std::string& key, const NumberOption<int64_t>& option) const {
  return has(key) ? std::optional(integer(key, option)) : std::nullopt;
}

std::optional<double> Section::optional_number(const std::string& key, const NumberOption<double>& option) const {
  return has(key) ? std::optional(number(key, option)) : std::nullopt;
}

std::optional<int64_t> Section::integer_or_auto(const std::string& key, const NumberOption<int64_t>& option) const {
  const Entry entry(*state_, index_, key);
  if (entry.given() != nullptr && *entry.given() != "auto") return read_number(entry, option, "\"auto\" or ");
  entry.resolve("auto");
  return std::nullopt;
}

std::vector<int64_t> Section::integers(const std::string& key, const ListOption<int64_t>& option) const {
  return read_list({*state_, index_, key}, option);
}

std::vector<double> Section::numbers(const std::string& key, const ListOption<double>& option) const {
  return read_list({*state_, index_, key}, option);
}

bool Section::flag(const std::string& key, bool fallback, std::string_view help) const {
  const Entry entry(*state_, index_, key);
  if (entry.given() == nullptr) return entry.resolve(fallback);
  if (entry.given()->is_boolean()) return entry.resolve(entry.given()->get<bool>());
  entry.reject_value(fmt::format("true or false ({})", help));
  return fallback;
}

std::string Section::text(const std::string& key, const std::string& fallback, std::string_view help) const {
  const Entry entry(*state_, index_, key);
  if (entry.given() == nullptr) return entry.resolve(fallback);
  if (entry.given()->is_string()) return entry.resolve(entry.given()->get<std::string>());
  entry.reject_value(fmt::format("text in quotes ({})", help));
  return fallback;
}

size_t Section::choice(const std::string& key, const ChoiceOption& option) const {
  const Entry entry(*state_, index_, key);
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
  const Entry entry(*state_, index_, key);
  if (entry.given() == nullptr) entry.report_missing(help);
  const std::optional<fs::path> path = optional_path(key, help);
  std::error_code cause;
  if (path && !fs::exists(fs::status(*path, cause))) {
    entry.reject(fmt::format("names {}, which cannot be opened: {}.", quote(path->string()), cause.message()));
  }
  return path.value_or("");
}

std::optional<fs::path> Section::optional_path(const std::string& key, std::string_view /*help*/) const {
  const Entry entry(*state_, index_, key);
  if (entry.given() == nullptr) return std::nullopt;
  return entry.path(entry.is_overridden() ? fs::current_path() : state_->folder);
}

fs::path Section::output_path(const std::string& key, const std::string& fallback, std::string_view /*help*/) const {
  const Entry entry(*state_, index_, key);
  if (entry.given() == nullptr) return entry.resolve(fs::absolute(fallback).string());
  return entry.path(fs::current_path()).value_or("");
}

Section Section::section(const std::string& key) const {
  const Entry entry(*state_, index_, key);
  return {*state_,
          open_section(*state_, index_, {.name = entry.name(), .given = entry.given(), .place = entry.place()})};
}

Section Section::required_section(const std::string& key, std::string_view help) const {
  const Section opened = section(key);
  if (!has(key)) {
    Entry(*state_, index_, key).report_missing(help);
    state_->sections[opened.index_].muted = true;
  }
  return opened;
}

std::optional<Section> Section::optional_section(const std::string& key) const {
  return has(key) ? std::optional(section(key)) : std::nullopt;
}

std::vector<Section> Section::sections(const std::string& key, std::string_view help) const {
  const Entry entry(*state_, index_, key);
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
  Entry(*state_, index_, key).reject(problem);
}

const std::string& Section::name() const { return state_->sections[index_].name; }

}  // namespace lockstep
