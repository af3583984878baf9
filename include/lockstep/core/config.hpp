#pragma once

// Strict reading of the config. Each room reads its own section, and one call both declares an option (name, type,
// default, range, help) and reads it. A mistake does not throw: the call returns a harmless value, and
// `Config::finish` reports all mistakes together. So use no option before `finish` has returned.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/core/json.hpp"

namespace lockstep {

/// Without a `fallback`, the option is required.
template <typename T>
struct NumberOption {
  std::string_view help;
  std::optional<T> fallback;
  std::optional<T> min;
  std::optional<T> above;
  std::optional<T> max;
  std::optional<T> below;
};

/// The range holds for each element. A bare number stands for `length` copies of it, or for a list of one.
template <typename T>
struct ListOption {
  std::string_view help;
  std::optional<std::vector<T>> fallback;
  std::optional<size_t> length;
  std::optional<T> min;
  std::optional<T> above;
  std::optional<T> max;
  std::optional<T> below;
};

struct ChoiceOption {
  std::string_view help;
  std::optional<std::string> fallback;
  std::vector<std::string> choices;
  /// Names that people try, each with the choice that they mean.
  std::vector<std::pair<std::string, std::string>> misnomers;
  /// The section's other keys depend on this one, so they are not judged when it is wrong.
  bool selects_keys = false;
};

struct ConfigState;

/// One JSON object of a `Config`, which must outlive it. A `null` value counts as absent.
class Section {
 public:
  bool has(const std::string& key) const;
  bool has_text(const std::string& key) const;
  /// Whether --set gave this key, or a section that holds it.
  bool is_overridden(const std::string& key) const;
  bool allows_missing_files() const;

  int64_t integer(const std::string& key, const NumberOption<int64_t>& option) const;
  double number(const std::string& key, const NumberOption<double>& option) const;
  std::optional<int64_t> optional_integer(const std::string& key, const NumberOption<int64_t>& option) const;
  std::optional<double> optional_number(const std::string& key, const NumberOption<double>& option) const;
  /// A whole number, or "auto" (the default), which gives none.
  std::optional<int64_t> integer_or_auto(const std::string& key, const NumberOption<int64_t>& option) const;
  std::vector<int64_t> integers(const std::string& key, const ListOption<int64_t>& option) const;
  std::vector<double> numbers(const std::string& key, const ListOption<double>& option) const;
  bool flag(const std::string& key, bool fallback, std::string_view help) const;
  /// True, false, or "auto" (the default), which gives none.
  std::optional<bool> flag_or_auto(const std::string& key, std::string_view help) const;
  std::string text(const std::string& key, const std::string& fallback, std::string_view help) const;
  std::string required_text(const std::string& key, std::string_view help) const;
  std::optional<std::string> optional_text(const std::string& key, std::string_view help) const;
  /// A bare string stands for a list of one.
  std::vector<std::string> texts(const std::string& key, std::string_view help,
                                 const std::vector<std::string>& fallback = {}) const;
  /// An object with any keys and values, for another program to read. Empty if absent.
  Json object(const std::string& key, std::string_view help) const;
  /// The index of the choice, or 0 after a mistake.
  size_t choice(const std::string& key, const ChoiceOption& option) const;
  /// The row of `table` whose `name` is chosen. `option.choices` is filled from the table.
  template <typename Table>
  const auto& choice(const std::string& key, const Table& table, ChoiceOption option) const {
    for (const auto& row : table) option.choices.emplace_back(row.name);
    return table[choice(key, option)];
  }

  /// A file or a folder that exists, as an absolute path: relative to the config, or to the working folder if it came
  /// by --set.
  std::filesystem::path file(const std::string& key, std::string_view help) const;
  /// One or more of them.
  std::vector<std::filesystem::path> files(const std::string& key, std::string_view help) const;
  /// The same, but it need not exist on this host. For what only rank 0 reads, and only at times.
  std::optional<std::filesystem::path> optional_path(const std::string& key, std::string_view help) const;
  /// A place to write to, as an absolute path: relative to the working folder.
  std::filesystem::path output_path(const std::string& key, const std::string& fallback, std::string_view help) const;

  /// An absent section reads as an empty one.
  Section section(const std::string& key) const;
  Section required_section(const std::string& key, std::string_view help) const;
  std::optional<Section> optional_section(const std::string& key) const;
  /// A required list of one or more objects.
  std::vector<Section> sections(const std::string& key, std::string_view help) const;
  /// The same, but the list may be empty or absent.
  std::vector<Section> optional_sections(const std::string& key, std::string_view help) const;

  /// For a key that holds one value, or an object of named values. Calls `read` with the section and the key of each,
  /// and returns the names, if there are any.
  std::vector<std::string> one_or_named(const std::string& key,
                                        const std::function<void(const Section&, const std::string&)>& read) const;

  /// From here on, a key that this section lacks is read from `outer`, which must have read it too. Such a key stays
  /// out of `Config::resolved`, so that it goes on following the outer one.
  void inherit_from(const Section& outer) const;

  /// Refuses `key` if it is there, as `"<full key>" <problem>`. It is never suggested for a misspelt key.
  void forbid(const std::string& key, const std::string& problem) const;
  /// Records a mistake that no single declaration can see, as `"<full key>" <problem>`.
  void reject(const std::string& key, const std::string& problem) const;

  /// The full dotted name, such as `model.layers[3]`.
  const std::string& name() const;

 private:
  friend class Config;
  Section(ConfigState& state, size_t index) : state_(&state), index_(index) {}

  ConfigState* state_;
  size_t index_;
};

class Config {
 public:
  /// Each of `overrides` is KEY=VALUE: a dotted key, and JSON or else a bare string.
  static Config load(const std::filesystem::path& file, std::span<const std::string> overrides = {});
  /// `file` names the text in messages, and its folder anchors relative paths.
  static Config parse(std::string_view text, const std::filesystem::path& file,
                      std::span<const std::string> overrides = {});

  Config(Config&&) noexcept;
  Config& operator=(Config&&) noexcept;
  ~Config();

  /// Before anything is read: the files that it names need not be there. For a model that has outlived its data.
  void allow_missing_files();

  Section root() const;
  /// Throws one `Error` that lists every mistake, keys that nobody declared among them.
  void finish() const;
  /// What was read, with defaults and absolute paths. Reading it again gives the same options.
  const Json& resolved() const;
  /// The JSON Schema of the options that were read.
  const Json& declarations() const;
  /// The file's name, as the user gave it.
  const std::string& origin() const;

 private:
  explicit Config(std::unique_ptr<ConfigState> state);

  std::unique_ptr<ConfigState> state_;
};

}  // namespace lockstep
