#include "model/lora/options.hpp"

#include <nlohmann/json.hpp>

#include <utility>

#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/core/text.hpp"
#include "model/builder.hpp"
#include "model/lora/modules.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
namespace {

constexpr int64_t max_rank = 1 << 16;
constexpr const char* all_linear = "all-linear";

/// The defaults that `init_from` brings. Once it is gone, they are what the run folder recorded.
Json inherited_lora(const Section& model, const ModelContext& context) try {
  if (!context.init_from) return {};
  if (!is_gone(*context.init_from)) return lora_of(*context.init_from);
  return exported_section(read_pretrained_config(context)).value("lora", Json());
} catch (const std::exception& error) {
  // A run's own config has all the keys, whatever has become of the folder. A new run meets this again as it loads.
  if (!model.has("lora") && PeftFolder::find(context.init_from.value_or(""))) {
    model.reject("init_from", fmt::format("cannot be used: {}", error.what()));
  }
  return {};
}

void forbid_other_keys(const Section& lora) {
  lora.forbid("lora_alpha", "is called \"alpha\" here.");
  lora.forbid("lora_dropout", "is called \"dropout\" here.");
  lora.forbid("rank", "is called \"r\", as in PEFT.");
  for (const char* key : {"exclude_modules", "layers_to_transform", "layers_pattern"}) {
    lora.forbid(key, "is not supported. Give \"target_modules\" as a regex.");
  }
  for (const char* key : {"task_type", "fan_in_fan_out"}) lora.forbid(key, "follows from the model. Remove it.");
  for (const char* key : {"use_dora", "rank_pattern", "alpha_pattern", "bias", "lora_bias", "init_lora_weights",
                          "trainable_token_indices", "target_parameters", "layer_replication", "loftq_config"}) {
    lora.forbid(key, "is not supported. Remove it.");
  }
}

std::vector<ModulePattern> by_suffixes(const std::vector<std::string>& names) {
  std::vector<ModulePattern> patterns;
  patterns.reserve(names.size());
  for (const std::string& name : names) patterns.push_back(lora::by_suffix(name));
  return patterns;
}

std::vector<ModulePattern> read_targets(const Section& lora, const Json& fallback) try {
  constexpr const char* key = "target_modules";
  constexpr std::string_view help =
      "all-linear (the default), which leaves out the head; a list of the ends of layers' names; or a regex";
  if (lora.has(key) ? lora.has_text(key) : fallback.is_string()) {
    const std::string text = lora.text(key, fallback.is_string() ? fallback.get<std::string>() : "", help);
    if (text == all_linear) return {};
    return {lora::by_regex(text)};
  }
  const std::vector<std::string> names = lora.texts(
      key, help, fallback.is_array() ? fallback.get<std::vector<std::string>>() : std::vector<std::string>());
  if (names.empty()) lora.reject(key, "must name some layers, or be \"all-linear\".");
  return names == std::vector<std::string>{all_linear} ? std::vector<ModulePattern>() : by_suffixes(names);
} catch (const Error& error) {
  lora.reject("target_modules", fmt::format("is no list and no regex: {}.", error.what()));
  return {};
}

LoraOptions read_keys(const Section& lora, const Json& inherited, const ModelContext& context) {
  forbid_other_keys(lora);
  const std::string base = context.init_from ? PeftFolder::name_of_base(*context.init_from) : "";
  return {
      .r = lora.integer(
          "r",
          {.help = "the adapters' rank", .fallback = inherited.value("r", int64_t{16}), .min = 1, .max = max_rank}),
      .alpha = lora.number("alpha", {.help = "an adapter's output is scaled by alpha / r",
                                     .fallback = inherited.value("alpha", 32.0),
                                     .above = 0,
                                     .max = 1e9}),
      .dropout = lora.number(
          "dropout",
          {.help = "of an adapter's input", .fallback = inherited.value("dropout", 0.0), .min = 0, .below = 1}),
      .use_rslora = lora.flag("use_rslora", inherited.value("use_rslora", false), "whether the scale is alpha / √r"),
      .target_modules = read_targets(lora, inherited.value("target_modules", Json(all_linear))),
      .modules_to_save =
          by_suffixes(lora.texts("modules_to_save", "layers that train whole, as an encoder's classifier always does",
                                 inherited.value("modules_to_save", std::vector<std::string>()))),
      .base_model_name_or_path = lora.text("base_model_name_or_path", inherited.value("base_model_name_or_path", base),
                                           "what export --adapter gives as the base; by default init_from")};
}

}  // namespace

void add_lora(ModelOptions& options, const Section& model, const ModelContext& context) {
  if (options.exported) {
    model.forbid("lora",
                 "is not supported for an exported model. Use a preset or a list of layers, or \"optimizer.freeze\".");
    return;
  }
  const Json inherited = inherited_lora(model, context);
  const std::optional<Section> section = inherited.is_object() ? model.section("lora") : model.optional_section("lora");
  if (!section) return;
  try {
    options.lora = read_keys(*section, inherited.is_object() ? inherited : Json::object(), context);
  } catch (const Json::exception& problem) {
    model.reject("init_from", fmt::format("has LoRA options that cannot be used: {}", problem.what()));
    return;
  }
  const LoraOptions& read = *options.lora;
  if (read.r < 1 || read.r > max_rank || read.alpha <= 0 || read.dropout < 0 || read.dropout >= 1) {
    model.reject("init_from", "has an adapter whose r, lora_alpha or lora_dropout is out of range.");
  }
  options.lora->trains_classifier = options.adapter.classifies_sequences;
  options.forward = [forward = std::move(options.forward), lora = read](ModelBuilder& builder) {
    builder.use_lora(lora);
    return forward(builder);
  };
}

}  // namespace lockstep
