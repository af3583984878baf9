// PEFT's adapter_config.json, in and out.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/text.hpp"
#include "model/lora/modules.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
namespace {

using ModuleList = std::vector<std::string>;

bool is_unset(const Json& value) {
  return value.empty() || value == false || (value.is_string() && value.get<std::string>().empty());
}

/// A key that a later PEFT adds is off by default, so one that is unknown here must be unset.
bool is_supported(const std::string& key, const Json& value) {
  static const std::set<std::string> followed{"base_model_name_or_path",
                                              "revision",
                                              "r",
                                              "lora_alpha",
                                              "lora_dropout",
                                              "use_rslora",
                                              "target_modules",
                                              "exclude_modules",
                                              "layers_to_transform",
                                              "layers_pattern",
                                              "modules_to_save",
                                              "ensure_weight_tying"};
  // The files' shapes and the model show these, or they act only with a key that is refused.
  static const std::set<std::string> immaterial{"fan_in_fan_out", "auto_mapping",     "inference_mode",
                                                "peft_version",   "runtime_config",   "megatron_core",
                                                "eva_config",     "qalora_group_size"};
  // Other initialisations, such as PiSSA, change the base model's weights.
  static const Json choices{{"peft_type", {"LORA"}},
                            {"bias", {"none"}},
                            {"task_type", {"CAUSAL_LM", "SEQ_CLS", "FEATURE_EXTRACTION"}},
                            {"init_lora_weights", {true, "gaussian", "eva", "orthogonal"}}};
  if (is_unset(value) || followed.contains(key) || immaterial.contains(key)) return true;
  return choices.contains(key) && std::count(choices.at(key).begin(), choices.at(key).end(), value) > 0;
}

/// PEFT passes over a name that matches nothing, and people use one list for many models.
ModuleList those_in_use(const Json& names, const ModuleList& modules) {
  ModuleList used;
  for (const Json& name : names) {
    const ModulePattern pattern = lora::by_suffix(name.get<std::string>());
    const auto is_named = [&](const std::string& module) { return lora::lies_in(module, pattern); };
    if (std::ranges::any_of(modules, is_named)) used.push_back(pattern.text);
  }
  std::ranges::sort(used);  // PEFT writes a set, in another order each time.
  return used;
}

Json keys_in(const PeftFolder& folder) try {
  const Json config = folder.config();
  for (const auto& entry : config.items()) {
    if (is_supported(entry.key(), entry.value())) continue;
    refuse("{} has {} set to {}, which is not supported.\n  Merge the adapter in PEFT, and start from that model.",
           (folder.path() / PeftFolder::config_name).string(), quote(entry.key()), entry.value().dump());
  }
  ModuleList adapted;
  ModuleList whole;
  for (const LazyTensor& tensor : open_safetensors(folder.weights(), ExitCode::bad_input)) {
    const std::string name = PeftFolder::name_in_model(tensor.name);
    if (name.find(".lora_embedding_") != std::string::npos) {
      refuse("{} adapts an embedding, which is not supported.\n  Merge the adapter in PEFT, and start from that model.",
             folder.path().string());
    }
    if (name.ends_with(lora::a_name)) {
      adapted.push_back(lora::module_of(name.substr(0, name.size() - lora::a_name.size()) + "weight"));
    } else if (!name.ends_with(lora::b_name)) {
      whole.push_back(lora::module_of(name));
    }
  }
  if (adapted.empty()) refuse("{} holds no tensor whose name ends in {}.", folder.weights().string(), lora::a_name);

  const auto given = [&](const char* key) { return config.value(key, Json()); };
  if (!given("r").is_null() && !given("r").is_number_integer())
    refuse("{} has an r that is no whole number.", folder.path().string());
  Json targets = given("target_modules");
  if (targets.is_null() || !is_unset(given("exclude_modules")) || !is_unset(given("layers_to_transform"))) {
    targets = adapted;  // The file shows what those keys come to.
  }
  Json saved = given("modules_to_save");
  if (given("ensure_weight_tying") == true && !saved.empty()) saved.push_back(lora::language_head);
  // PEFT's defaults.
  return {{"r", config.value("r", Json(8))},
          {"alpha", config.value("lora_alpha", 8.0)},
          {"dropout", config.value("lora_dropout", 0.0)},
          {"use_rslora", given("use_rslora") == true},
          {"target_modules", targets.is_string() ? targets : Json(those_in_use(targets, adapted))},
          {"modules_to_save", those_in_use(saved, whole)},
          {"base_model_name_or_path", PeftFolder::name_of_base(folder.base())}};
} catch (const Json::exception& problem) {
  refuse("{} has a value that cannot be used: {}", (folder.path() / PeftFolder::config_name).string(), problem.what());
}

/// Short names such as "q_proj", if they match no other module.
std::set<std::string> target_names(std::span<const Parameter> parameters) {
  const auto last_part = [](const std::string& module) { return module.substr(module.rfind('.') + 1); };
  std::set<std::string> modules;
  std::set<std::string> short_names;
  for (const AdaptedLayer& layer : adapted_layers(parameters)) {
    modules.insert(layer.module);
    short_names.insert(last_part(layer.module));
  }
  const auto is_caught = [&](const std::string& module) {
    return !modules.contains(module) && std::ranges::any_of(short_names, [&](const std::string& name) {
      return lora::lies_in(module, lora::by_suffix(name));
    });
  };
  return std::ranges::any_of(lora::modules_with_weights(parameters), is_caught) ? modules : short_names;
}

}  // namespace

Json lora_of(const std::filesystem::path& init_from) {
  if (const std::optional<PeftFolder> folder = PeftFolder::find(init_from)) return keys_in(*folder);
  return exported_section(Json::parse(read_model_files(init_from).config)).value("lora", Json());
}

Json peft_config(const LoraOptions& lora, std::span<const Parameter> parameters, const Json& task_type) {
  std::set<std::string> saved;
  for (const std::string& module : lora::modules_with_weights(parameters)) {
    if (const std::optional<std::string> name = lora::saved_as(lora, module)) saved.insert(*name);
  }
  const bool is_whole = lora.alpha == std::round(lora.alpha);
  Json config{{"peft_type", "LORA"},
              {"task_type", task_type},
              {"base_model_name_or_path", lora.base_model_name_or_path},
              {"r", lora.r},
              {"lora_alpha", is_whole ? Json(std::llround(lora.alpha)) : Json(lora.alpha)},
              {"lora_dropout", lora.dropout},
              {"use_rslora", lora.use_rslora},
              {"target_modules", target_names(parameters)},
              {"modules_to_save", saved.empty() ? Json() : Json(saved)},
              {"fan_in_fan_out", adapted_layers(parameters).front().base->stored_as == StoredAs::transpose},
              {"bias", "none"},
              {"inference_mode", true}};
  // Older releases do not know this key.
  const auto trains_tied = [](const Parameter& parameter) { return !parameter.is_base && !parameter.aliases.empty(); };
  if (std::ranges::any_of(parameters, trains_tied)) config["ensure_weight_tying"] = true;
  return config;
}

}  // namespace lockstep
