#include <algorithm>
#include <cmath>

#include "lockstep/model/model.hpp"
#include "model/layers/layers.hpp"
#include "model/presets/hidden_act.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
namespace {

constexpr int64_t max_blocks = 4096;
constexpr Initializer usual_init{Initializer::Kind::normal, 0.02};

struct Gpt2 {
  int64_t blocks = 0;
  int64_t heads = 0;
  int64_t width = 0;
  std::optional<int64_t> inner_width;
  std::optional<int64_t> positions;
  std::optional<int64_t> vocabulary;
  double dropout = 0;
  double eps = 0;
  HiddenAct activation;
  bool tied = true;
};

/// What a config.json says of a GPT-2, under the preset's keys and transformers' others. Empty for another model.
Json gpt2_keys(const Json& config) {
  Json keys = Json::object();
  if (config.value("model_type", Json()) == "gpt2") {
    keys["n_head"] = 12;
    for (const auto& entry : config.items()) {
      if (!entry.value().is_null()) keys[entry.key()] = entry.value();
    }
    // GPT2Config takes these names too.
    for (const auto& [other, key] :
         {std::pair("hidden_size", "n_embd"), std::pair("max_position_embeddings", "n_positions"),
          std::pair("num_attention_heads", "n_head"), std::pair("num_hidden_layers", "n_layer")}) {
      if (keys.contains(other)) keys[key] = config.at(other);
    }
  } else if (config.value(Json::json_pointer("/lockstep/model/type"), Json()) == "gpt2") {
    if (config.contains("input_shape")) {
      keys = {{"n_positions", config.at("input_shape").at(0)}, {"vocab_size", config.value("vocab_size", Json())}};
    }
    keys.update(config.at("lockstep").at("model"));
  }
  return keys;
}

Gpt2 read_gpt2_options(const Section& model, const ModelContext& context) {
  const PretrainedConfig original(model, context,
                                  {.type = "gpt2",
                                   .title = "GPT-2",
                                   .sizes = {"n_layer", "n_head", "n_embd"},
                                   .witness = "n_head",
                                   .keys_of = gpt2_keys});
  const auto size = [&](const char* key, std::string_view help, std::optional<int64_t> fallback, int64_t most) {
    return original.optional_integer(key, {.help = help, .fallback = fallback, .min = 1, .max = most});
  };

  const Gpt2 gpt{
      .blocks = *size("n_layer", "how many blocks; init_from's, if it has a config", 12, max_blocks),
      .heads = *size("n_head", "the heads of each attention; init_from's likewise", 12, layers::max_size),
      .width = *size("n_embd", "the width of a token's vector; init_from's likewise", 768, layers::max_size / 4),
      .inner_width = size("n_inner", "the MLP's width; init_from's, or 4 × n_embd", {}, layers::max_size),
      .positions = size("n_positions", "the longest context; init_from's, or the data's", {}, layers::max_size),
      .vocabulary = size("vocab_size", "how many tokens; init_from's, or the data's", {}, layers::max_size),
      .dropout = model.number("dropout", {.help = "in all three places", .fallback = 0, .min = 0, .below = 1}),
      .eps = original.number("layer_norm_epsilon", {.help = "added to the variance", .fallback = 1e-5, .min = 1e-37}),
      .activation = original.choice("activation_function", hidden_acts, {.help = "of the MLP", .fallback = "gelu_new"}),
      .tied = original.flag("tie_word_embeddings", true, "whether the head shares the table of tokens")};
  if (gpt.heads > 0 && gpt.width % gpt.heads != 0) {
    model.reject("n_head", fmt::format("is {}, which does not divide n_embd, {}.", gpt.heads, gpt.width));
  }
  return gpt;
}

LayerBuilder projection(int64_t width, Initializer init) {
  return layers::linear(width, {.weight_init = init, .bias_init = Initializer(), .stored_as = StoredAs::transpose});
}

void append_block(layers::LayerList& net, const Gpt2& gpt, const std::string& prefix) {
  // Each branch adds to the stream, so they start smaller the more there are.
  const Initializer small_init{Initializer::Kind::normal,
                               usual_init.scale / std::sqrt(2 * static_cast<double>(gpt.blocks))};
  const auto close_branch = [&](const std::string& branch, const std::string& stream) {
    net.append(prefix + branch + ".c_proj", "linear", projection(gpt.width, small_init));
    net.append(prefix + branch + ".dropout", "dropout", layers::dropout(gpt.dropout));
    net.append(prefix + branch + ".add", "add", layers::add(), {net.last(), stream});
  };

  std::string stream = net.last();
  net.append(prefix + "ln_1", "layer_norm", layers::layer_norm({.eps = gpt.eps}));
  net.append(prefix + "attn.c_attn", "linear", projection(3 * gpt.width, usual_init));
  net.append(prefix + "attn", "attention",
             layers::attend({.heads = gpt.heads, .causal = true, .dropout = gpt.dropout}));
  close_branch("attn", stream);

  stream = net.last();
  net.append(prefix + "ln_2", "layer_norm", layers::layer_norm({.eps = gpt.eps}));
  net.append(prefix + "mlp.c_fc", "linear", projection(gpt.inner_width.value_or(4 * gpt.width), usual_init));
  net.append(prefix + "mlp.act", gpt.activation.layer_type, gpt.activation.build());
  close_branch("mlp", stream);
}

ModelOptions read_gpt2(const Section& model, const ModelContext& context) {
  const Gpt2 gpt = read_gpt2_options(model, context);
  layers::LayerList net;
  net.append("transformer.wte", "embedding",
             layers::embedding(gpt.width, {.rows = gpt.vocabulary, .rows_key = "vocab_size", .init = usual_init}));
  net.append("transformer.wpe", "position_embedding",
             layers::position_embedding({.rows = gpt.positions, .rows_key = "n_positions", .init = usual_init}));
  net.append("transformer.drop", "dropout", layers::dropout(gpt.dropout));
  for (int64_t block = 0; block < gpt.blocks; ++block) append_block(net, gpt, fmt::format("transformer.h.{}.", block));
  net.append("transformer.ln_f", "layer_norm", layers::layer_norm({.eps = gpt.eps}));
  Layer& last = net.append("lm_head", "linear", layers::token_scores(gpt.vocabulary, usual_init));
  if (gpt.tied) last.tied_to = "transformer.wte";
  ModelOptions options = layers::model_of(std::move(net.layers));
  options.vocab_size = gpt.vocabulary;
  return options;
}

// Older files hold each attention's causal mask.
bool is_causal_mask(const LazyTensor& tensor) {
  return (tensor.name.ends_with(".attn.bias") && tensor.type.shape.size() == 4) ||
         tensor.name.ends_with(".attn.masked_bias");
}

std::vector<std::string> check_gpt2(const Json& model, const Json& config) {
  require_model_type(config, "gpt2");
  const Json theirs = gpt2_keys(config);
  require_supported(theirs, {{"scale_attn_weights", true},
                             {"scale_attn_by_inverse_layer_idx", false},
                             {"add_cross_attention", false},
                             {"pruned_heads", Json::object()},
                             {"auto_map", Json::object()}});
  require_same(model, theirs, {"n_head"});
  std::vector<std::string> remarks =
      overridden_keys(model, theirs, {"n_layer", "activation_function", "layer_norm_epsilon", "tie_word_embeddings"});
  if (const Json dropout = theirs.value("resid_pdrop", model.at("dropout")); dropout != model.at("dropout")) {
    remarks.push_back(overridden("model.dropout", model.at("dropout"), dropout));
  }
  return remarks;
}

Json gpt2_for_transformers(const ExportedModel& exported) {
  const Json model = exported_section(exported.config);
  const Parameter& tokens = *std::ranges::find(exported.model.parameters(), "transformer.wte.weight", &Parameter::name);
  Json keys{{"model_type", "gpt2"},
            {"architectures", {"GPT2LMHeadModel"}},
            {"vocab_size", tokens.shape.front()},
            {"n_positions", exported.model.max_context()},
            {"n_inner", model.value("n_inner", Json())}};
  for (const char* key :
       {"n_layer", "n_head", "n_embd", "activation_function", "layer_norm_epsilon", "tie_word_embeddings"}) {
    keys[key] = model.at(key);
  }
  for (const char* key : {"embd_pdrop", "attn_pdrop", "resid_pdrop"}) keys[key] = model.at("dropout");
  keys["bos_token_id"] = exported.bos_token_id ? Json(*exported.bos_token_id) : Json();
  keys["eos_token_id"] = exported.eos_token_id ? Json(*exported.eos_token_id) : Json();
  return keys;
}

}  // namespace

FrontEnd gpt2_preset() {
  return {.name = "gpt2",
          .read = read_gpt2,
          // GPT2LMHeadModel's files have the prefix, and GPT2Model's do not.
          .adapter = {.optional_prefixes = {"transformer."},
                      .ignores_on_load = is_causal_mask,
                      .saves_tied_copies = false,
                      .check = check_gpt2,
                      .library_config = gpt2_for_transformers}};
}

}  // namespace lockstep
