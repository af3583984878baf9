#pragma once

// What presets share in reading the config.json of pretrained weights.

#include <nlohmann/json.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/front_ends.hpp"

namespace lockstep {

/// An empty folder is gone too: it is what a disk leaves behind when it is not mounted.
bool is_gone(const std::filesystem::path& init_from);

/// The config that came with `model.init_from`, in the form of an export's. Once that folder is gone, it is what the
/// run folder recorded. Empty if there is none.
Json read_pretrained_config(const ModelContext& context);

/// The `model.type` that such a config is for, which may be unknown here. Empty if it does not say.
std::string model_type_in(const Json& config);

/// What a config.json says of a model of this type: transformers' keys, or else those of the run that saved it. Empty
/// for another type.
Json transformers_keys(const Json& config, std::string_view type);

/// Reads a preset's keys as its `Section` does, but their defaults come from the config of `model.init_from`. A value
/// there is no more trusted than a user's: one of a wrong type or out of range is a mistake.
class PretrainedConfig {
 public:
  struct Family {
    std::string_view type;
    std::string_view title;          ///< For messages.
    std::vector<std::string> sizes;  ///< The keys that a config must give if `init_from` does not.
    std::string witness;             ///< One of them that no tensor's shape shows.
    /// What a config.json says, under the preset's keys. By default its `transformers_keys`. It may refuse, with
    /// words that follow `"model.init_from"`.
    std::function<Json(const Json& config)> keys_of;
  };

  /// Rejects `init_from` if it has no such config, unless the model gives its own sizes.
  PretrainedConfig(const Section& model, const ModelContext& context, const Family& family);

  int64_t integer(const std::string& key, const NumberOption<int64_t>& option) const;
  std::optional<int64_t> optional_integer(const std::string& key, NumberOption<int64_t> option) const;
  double number(const std::string& key, const NumberOption<double>& option) const;
  std::optional<double> optional_number(const std::string& key, NumberOption<double> option) const;
  std::vector<double> numbers(const std::string& key, ListOption<double> option) const;
  std::vector<std::string> texts(const std::string& key, std::string_view help) const;
  bool flag(const std::string& key, bool fallback, std::string_view help) const;
  size_t choice(const std::string& key, ChoiceOption option) const;
  template <typename Table>
  const auto& choice(const std::string& key, const Table& table, ChoiceOption option) const {
    for (const auto& row : table) option.choices.emplace_back(row.name);
    return table[choice(key, std::move(option))];
  }

  /// The same for the keys of a nested object.
  PretrainedConfig section(const std::string& key) const;
  std::optional<PretrainedConfig> optional_section(const std::string& key) const;

  const Section& model() const { return model_; }
  /// The file's own value. Null if it has none.
  Json value(const std::string& key) const { return values_.contains(key) ? values_.at(key) : Json(); }

 private:
  PretrainedConfig(const Section& outermost, const Section& model, Json values);

  /// The file's value, unless the model has its own. One that is not `usable` is rejected.
  template <typename T>
  std::optional<T> inherited(const std::string& key, const std::function<bool(const Json&)>& usable) const;
  template <typename T>
  NumberOption<T> with_their_default(const std::string& key, NumberOption<T> option) const;

  Section outermost_;  ///< The one that has `init_from`.
  Section model_;
  Json values_ = Json::object();
};

/// Calls a `Family::keys_of` in an adapter's `check`, and completes the message of its refusal.
Json keys_for_check(const std::function<Json()>& keys_of);

/// The `model` section of the run that exported `config`. Empty if another program wrote it.
Json exported_section(const Json& config);

/// What an export's config.json keeps of the `original`'s: all that transformers wrote, but for what it said of its
/// file.
Json kept_keys(const Json& original);

/// Refuses the config of another type of model. A list of layers may spell any preset out.
void require_model_type(const Json& config, const std::string& type);

/// The words that follow `"model.init_from"` when a key of its config is refused.
std::string holds_unsupported(const std::string& key, const Json& value);
[[noreturn]] void refuse_pretrained_key(const std::string& key, const Json& value);

/// Refuses each of `theirs` that is neither null nor has the value that it has in `supported`.
void require_supported(const Json& theirs, const Json& supported);

/// Refuses a resolved `model` that differs from `theirs` in one of `keys`. For those that no tensor's shape shows, but
/// without which the weights mean nothing.
void require_same(const Json& model, const Json& theirs, const std::vector<std::string>& keys);

/// The remark that the user chose `ours`, though the weights were trained with `theirs`.
std::string overridden(const std::string& key, const Json& ours, const Json& theirs);

/// That remark for each of `keys` in which a resolved `model` differs from `theirs`.
std::vector<std::string> overridden_keys(const Json& model, const Json& theirs, const std::vector<std::string>& keys);

}  // namespace lockstep
