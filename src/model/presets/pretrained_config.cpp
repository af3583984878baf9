#include "model/presets/pretrained_config.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_config_bytes = 16 << 20;

/// An integer may be written as 8192.0.
template <typename T>
bool fits(const Json& number) {
  const auto value = number.get<double>();
  return std::is_floating_point_v<T> || (std::abs(value) < 0x1p53 && value == std::floor(value));
}

template <typename Option>
bool is_in_range(const Json& number, const Option& option) {
  return number.is_number() && (!option.min || number >= *option.min) && (!option.above || number > *option.above) &&
         (!option.max || number <= *option.max) && (!option.below || number < *option.below);
}

/// Null if either lacks the key, or if they agree.
Json differing_value(const Json& model, const Json& theirs, const std::string& key) {
  return model.contains(key) && theirs.contains(key) && theirs.at(key) != model.at(key) ? theirs.at(key) : Json();
}

}  // namespace

bool is_gone(const fs::path& init_from) {
  std::error_code unknown;
  return !fs::exists(init_from, unknown) || (fs::is_directory(init_from, unknown) && fs::is_empty(init_from, unknown));
}

Json read_pretrained_config(const ModelContext& context) {
  if (!context.init_from) return Json::object();
  if (!is_gone(*context.init_from)) return Json::parse(read_model_files(*context.init_from).config);
  std::error_code unknown;
  const fs::path file = context.run_dir / "config.json";
  if (context.run_dir.empty() || !fs::exists(file, unknown)) return Json::object();
  return {{"lockstep", parse_json(read_file(file, max_config_bytes, ExitCode::bad_input), file.string())}};
}

std::string model_type_in(const Json& config) {
  for (const char* place : {"/model_type", "/lockstep/model/type", "/architecture"}) {
    const Json::json_pointer pointer(place);
    if (!config.contains(pointer) || !config.at(pointer).is_string()) continue;
    const auto type = config.at(pointer).get<std::string>();
    // timm's names hold the depth, and may hold the weights' tag.
    return pointer.back() == "architecture" && type.starts_with("resnet") ? "resnet" : type;
  }
  return "";
}

Json transformers_keys(const Json& config, std::string_view type) {
  if (model_type_in(config) != type) return Json::object();
  return config.contains("model_type") ? config : exported_section(config);
}

PretrainedConfig::PretrainedConfig(const Section& outermost, const Section& model, Json values)
    : outermost_(outermost), model_(model), values_(std::move(values)) {}

PretrainedConfig::PretrainedConfig(const Section& model, const ModelContext& context, const Family& family)
    : outermost_(model), model_(model) {
  if (!context.init_from) return;
  std::string problem =
      fmt::format("names {}, which is not there or has no {} config.json. Correct it, or give the model's {}.",
                  quote(context.init_from->string()), family.title, join_words(family.sizes));
  std::optional<Json> config;
  try {
    config = read_pretrained_config(context);
    values_ = family.keys_of ? family.keys_of(*config) : transformers_keys(*config, family.type);
    if (config->contains("model_type")) {
      problem = fmt::format("holds a model of the type {}, not {}.", config->at("model_type").dump(), family.type);
    }
  } catch (const Error& error) {
    problem = fmt::format("{}{}", config ? "" : "has a config that cannot be read: ", error.what());
  } catch (const Json::exception& error) {
    problem = fmt::format("has a config that cannot be read: {}", error.what());
  }
  // A run's own config has the sizes, whatever has become of the folder. A new run checks it with the weights.
  if (values_.empty() && !model.has(family.witness)) model.reject("init_from", problem);
}

template <typename T>
std::optional<T> PretrainedConfig::inherited(const std::string& key,
                                             const std::function<bool(const Json&)>& usable) const {
  const Json theirs = value(key);
  if (theirs.is_null() || model_.has(key)) return std::nullopt;
  if (usable(theirs)) return theirs.get<T>();
  outermost_.reject("init_from", holds_unsupported(key, theirs));
  return std::nullopt;
}

template <typename T>
NumberOption<T> PretrainedConfig::with_their_default(const std::string& key, NumberOption<T> option) const {
  const auto usable = [&](const Json& theirs) { return is_in_range(theirs, option) && fits<T>(theirs); };
  if (const std::optional<T> theirs = inherited<T>(key, usable)) option.fallback = theirs;
  // One that is unusable has been reported, and is not missing as well.
  if (!option.fallback && !value(key).is_null() && !model_.has(key)) option.fallback = option.min.value_or(1);
  return option;
}

int64_t PretrainedConfig::integer(const std::string& key, const NumberOption<int64_t>& option) const {
  return model_.integer(key, with_their_default(key, option));
}

std::optional<int64_t> PretrainedConfig::optional_integer(const std::string& key, NumberOption<int64_t> option) const {
  option = with_their_default(key, option);
  return option.fallback ? model_.integer(key, option) : model_.optional_integer(key, option);
}

double PretrainedConfig::number(const std::string& key, const NumberOption<double>& option) const {
  return model_.number(key, with_their_default(key, option));
}

std::optional<double> PretrainedConfig::optional_number(const std::string& key, NumberOption<double> option) const {
  option = with_their_default(key, option);
  return option.fallback ? model_.number(key, option) : model_.optional_number(key, option);
}

std::vector<double> PretrainedConfig::numbers(const std::string& key, ListOption<double> option) const {
  const auto usable = [&](const Json& theirs) {
    return theirs.is_array() && theirs.size() == option.length.value_or(theirs.size()) &&
           std::all_of(theirs.begin(), theirs.end(), [&](const Json& one) { return is_in_range(one, option); });
  };
  if (auto theirs = inherited<std::vector<double>>(key, usable)) option.fallback = std::move(theirs);
  if (!option.fallback && !value(key).is_null() && !model_.has(key)) option.fallback.emplace();
  return model_.numbers(key, option);
}

std::vector<std::string> PretrainedConfig::texts(const std::string& key, std::string_view help) const {
  const auto usable = [](const Json& theirs) {
    return theirs.is_array() &&
           std::all_of(theirs.begin(), theirs.end(), [](const Json& one) { return one.is_string(); });
  };
  return model_.texts(key, help, inherited<std::vector<std::string>>(key, usable).value_or(std::vector<std::string>()));
}

bool PretrainedConfig::flag(const std::string& key, bool fallback, std::string_view help) const {
  const auto usable = [](const Json& theirs) { return theirs.is_boolean(); };
  return model_.flag(key, inherited<bool>(key, usable).value_or(fallback), help);
}

size_t PretrainedConfig::choice(const std::string& key, ChoiceOption option) const {
  const auto usable = [&](const Json& theirs) {
    return theirs.is_string() && std::ranges::count(option.choices, theirs.get<std::string>()) > 0;
  };
  if (auto theirs = inherited<std::string>(key, usable)) option.fallback = std::move(theirs);
  return model_.choice(key, option);
}

PretrainedConfig PretrainedConfig::section(const std::string& key) const {
  return {outermost_, model_.section(key), value(key)};
}

std::optional<PretrainedConfig> PretrainedConfig::optional_section(const std::string& key) const {
  const std::optional<Section> given = model_.optional_section(key);
  return given ? std::optional(PretrainedConfig(outermost_, *given, value(key))) : std::nullopt;
}

Json keys_for_check(const std::function<Json()>& keys_of) try { return keys_of(); } catch (const Error& error) {
  refuse("\"model.init_from\" {}", error.what());
}

Json exported_section(const Json& config) {
  return config.value(Json::json_pointer("/lockstep/model"), Json::object());
}

Json kept_keys(const Json& original) {
  Json keys = original.contains("model_type") ? original : Json::object();
  for (const char* key : {"lockstep", "transformers_version", "transformers_weights", "_name_or_path"}) keys.erase(key);
  // transformers would round the weights to the original's type as it loads them.
  keys["dtype"] = keys["torch_dtype"] = "float32";
  return keys;
}

void require_model_type(const Json& config, const std::string& type) {
  const std::string theirs = config.value("model_type", exported_section(config).value("type", type));
  if (theirs != type && theirs != "layers") {
    refuse("\"model.init_from\" holds a model of the type {}, not {}.", quote(theirs), type);
  }
}

std::string holds_unsupported(const std::string& key, const Json& value) {
  return fmt::format("holds a model with {} set to {}, which is not supported.", key, value.dump());
}

void refuse_pretrained_key(const std::string& key, const Json& value) {
  refuse("\"model.init_from\" {}", holds_unsupported(key, value));
}

void require_supported(const Json& theirs, const Json& supported) {
  for (const auto& entry : supported.items()) {
    const Json value = differing_value(supported, theirs, entry.key());
    if (!value.is_null()) refuse_pretrained_key(entry.key(), value);
  }
}

void require_same(const Json& model, const Json& theirs, const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    const Json value = differing_value(model, theirs, key);
    if (value.is_null()) continue;
    refuse("\"model.{}\" is {}, but the weights in \"model.init_from\" are for {}. Leave it out.", key,
           model.at(key).dump(), value.dump());
  }
}

std::string overridden(const std::string& key, const Json& ours, const Json& theirs) {
  return fmt::format("The config's {} is used, {}, though the weights were trained with {}.", key, ours.dump(),
                     theirs.dump());
}

std::vector<std::string> overridden_keys(const Json& model, const Json& theirs, const std::vector<std::string>& keys) {
  std::vector<std::string> remarks;
  for (const std::string& key : keys) {
    const Json value = differing_value(model, theirs, key);
    if (value.is_null()) continue;
    if (std::string_view(value.type_name()) != model.at(key).type_name()) refuse_pretrained_key(key, value);
    remarks.push_back(overridden("model." + key, model.at(key), value));
  }
  return remarks;
}

}  // namespace lockstep
