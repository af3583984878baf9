#include "model/presets/pretrained_config.hpp"

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_config_bytes = 16 << 20;

/// In the form of an export's config.
Json config_of(const ModelContext& context) {
  std::error_code unknown;
  if (fs::exists(*context.init_from, unknown)) return Json::parse(read_model_files(*context.init_from).config);
  const fs::path file = context.run_dir / "config.json";
  if (context.run_dir.empty() || !fs::exists(file, unknown)) return Json::object();
  return {{"lockstep", parse_json(read_file(file, max_config_bytes, ExitCode::bad_input), file.string())}};
}

}  // namespace

PretrainedConfig::PretrainedConfig(const Section& model, const ModelContext& context, const Family& family) {
  if (!context.init_from) return;
  std::string problem =
      fmt::format("names {}, which is not there or has no {} config.json. Correct it, or give the model's {}.",
                  quote(context.init_from->string()), family.title, join_words(family.sizes));
  try {
    const Json config = config_of(context);
    values_ = family.keys_of(config);
    if (config.contains("model_type")) {
      problem = fmt::format("holds a model of the type {}, not {}.", config.at("model_type").dump(), family.type);
    }
  } catch (const std::exception& error) {
    problem = fmt::format("has a config that cannot be read: {}", error.what());
  }
  // A run's own config has the sizes, whatever has become of the folder. A new run checks it with the weights.
  if (values_.empty() && !model.has(family.witness)) model.reject("init_from", problem);
}

std::optional<int64_t> PretrainedConfig::integer(const char* key) const {
  return value(key).is_number_integer() ? std::optional(value(key).get<int64_t>()) : std::nullopt;
}

std::optional<double> PretrainedConfig::number(const char* key) const {
  return value(key).is_number() ? std::optional(value(key).get<double>()) : std::nullopt;
}

std::optional<bool> PretrainedConfig::flag(const char* key) const {
  return value(key).is_boolean() ? std::optional(value(key).get<bool>()) : std::nullopt;
}

std::optional<std::string> PretrainedConfig::text(const char* key) const {
  return value(key).is_string() ? std::optional(value(key).get<std::string>()) : std::nullopt;
}

Json exported_section(const Json& config) {
  return config.value(Json::json_pointer("/lockstep/model"), Json::object());
}

void require_model_type(const Json& config, const std::string& type) {
  const std::string theirs = config.value("model_type", exported_section(config).value("type", type));
  if (theirs != type && theirs != "layers") {
    refuse("\"model.init_from\" holds a model of the type {}, not {}.", quote(theirs), type);
  }
}

void refuse_pretrained_key(const std::string& key, const Json& value) {
  refuse("\"model.init_from\" holds a model with {} set to {}, which is not supported.", key, value.dump());
}

std::string overridden(const std::string& key, const Json& ours, const Json& theirs) {
  return fmt::format("The config's {} is used, {}, though the weights were trained with {}.", key, ours.dump(),
                     theirs.dump());
}

}  // namespace lockstep
