#include "model/presets/decoder/config_json.hpp"

#include <algorithm>

#include "lockstep/model/model.hpp"

namespace lockstep::decoder {
namespace {

/// Fills in the defaults of transformers that the preset's are not, and what a null means there.
void complete(const Family& family, Json& keys) {
  keys.emplace("vocab_size", family.vocab_size);
  keys.emplace("max_position_embeddings", family.max_position_embeddings);
  if (family.num_key_value_heads) keys.emplace("num_key_value_heads", *family.num_key_value_heads);
  if (keys.value("num_key_value_heads", Json()).is_null()) {
    keys["num_key_value_heads"] = keys.value("num_attention_heads", Json());
  }
  if (keys.value("sliding_window", Json(0)).is_null()) keys["sliding_window"] = 0;
}

// The body alone will do, since its head may be tied.
void require_language_model(const Family& family, const Json& architectures) {
  for (const Json& name : architectures) {
    if (name.get<std::string>().ends_with("ForCausalLM") || name == fmt::format("{}Model", family.title)) continue;
    refuse("\"model.init_from\" holds a {}, whose head is not supported.\n  Use the model's {}ForCausalLM.",
           name.get<std::string>(), family.title);
  }
}

std::vector<std::string> overridden_rope_keys(const Json& model, const Json& theirs) {
  const Json ours = rope_parameters_in(model);
  const Json& original = theirs.at("rope_parameters");
  std::vector<std::string> remarks;
  for (const auto& entry : ours.items()) {
    const Json value = original.value(entry.key(), entry.value());
    if (value != entry.value()) remarks.push_back(overridden(entry.key(), entry.value(), value));
  }
  return remarks;
}

}  // namespace

Json keys_in(const Family& family, const Json& config) {
  Json keys = transformers_keys(config, family.type);
  if (keys.empty()) return keys;
  if (config.contains("model_type")) {
    complete(family, keys);
  } else if (config.contains("input_shape")) {
    // A checkpoint of a run whose data gave them.
    keys.emplace("max_position_embeddings", Json(config.at("input_shape").at(0)));
    keys.emplace("vocab_size", config.value("vocab_size", Json()));
  }
  set_rope_keys(keys, rope_parameters_in(keys));
  return keys;
}

std::vector<std::string> check(const Family& family, const Json& model, const Json& config) {
  require_model_type(config, std::string(family.type));
  const Json theirs = keys_for_check([&] { return keys_in(family, config); });
  if (theirs.empty()) return {};
  require_language_model(family, theirs.value("architectures", Json()));
  require_supported(theirs, {{"auto_map", Json::object()},
                             {"is_causal", true},
                             {"attention_chunk_size", nullptr},
                             {"per_layer_config", Json::object()}});
  require_supported(theirs.at("rope_parameters"), {{"partial_rotary_factor", 1}});
  require_same(model, theirs, {"num_attention_heads", "num_key_value_heads", "head_dim"});

  std::vector<std::string> remarks =
      overridden_keys(model, theirs,
                      {"num_hidden_layers", "hidden_act", "rms_norm_eps", "tie_word_embeddings", "attention_bias",
                       "mlp_bias", "attention_dropout", "max_position_embeddings", "sliding_window",
                       "use_sliding_window", "max_window_layers", "layer_types"});
  std::ranges::move(overridden_rope_keys(model, theirs), std::back_inserter(remarks));
  return remarks;
}

Json for_transformers(const Family& family, const ExportedModel& exported) {
  const Json model = exported_section(exported.config);
  Json keys = kept_keys(exported.original);
  const bool nests_rope = keys.contains("rope_parameters");
  keys["model_type"] = family.type;
  keys["architectures"] = {fmt::format("{}ForCausalLM", family.title)};
  for (const auto& entry : model.items()) {
    if (entry.key() != "type" && entry.key() != "lora") keys[entry.key()] = entry.value();
  }
  const auto& tensors = exported.model.parameters();
  keys["vocab_size"] = std::ranges::find(tensors, "model.embed_tokens.weight", &Parameter::name)->shape.front();
  keys["max_position_embeddings"] = model.value("max_position_embeddings", exported.model.max_context());
  if (model.value("sliding_window", 1) == 0) keys["sliding_window"] = nullptr;
  if (model.contains("layer_types")) {
    Json& types = keys["layer_types"];
    types.erase(types.begin() + model.at("num_hidden_layers").get<int64_t>(), types.end());
  }
  // Every release of transformers reads the older spelling, and so do other programs.
  set_rope_keys(keys, rope_parameters_in(model));
  if (!nests_rope) keys.erase("rope_parameters");
  keys.emplace("bos_token_id", exported.bos_token_id ? Json(*exported.bos_token_id) : Json());
  keys.emplace("eos_token_id", exported.eos_token_id ? Json(*exported.eos_token_id) : Json());
  return keys;
}

}  // namespace lockstep::decoder
