// The encoders' keys, which are those of their config.json in transformers.

#include "model/presets/encoder/encoder.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "lockstep/model/model.hpp"
#include "model/presets/hidden_act.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
namespace {

struct EncoderKeys {
  const char* width = "hidden_size";
  const char* blocks = "num_hidden_layers";
  const char* heads = "num_attention_heads";
  const char* inner_width = "intermediate_size";
  const char* activation = "hidden_act";
  const char* dropout = "hidden_dropout_prob";
  const char* attention_dropout = "attention_probs_dropout_prob";
};

struct EncoderFamily {
  const char* type;
  const char* title;
  const char* architecture;
  layers::LayerList (*layers)(const Encoder&);
  EncoderKeys keys;
  int64_t blocks = 12;
  bool is_distilled = false;
  bool positions_follow_padding = false;
};

constexpr EncoderFamily bert_family{
    .type = "bert", .title = "BERT", .architecture = "BertForSequenceClassification", .layers = bert_layers};
constexpr EncoderFamily roberta_family{.type = "roberta",
                                       .title = "RoBERTa",
                                       .architecture = "RobertaForSequenceClassification",
                                       .layers = roberta_layers,
                                       .positions_follow_padding = true};
constexpr EncoderFamily distilbert_family{.type = "distilbert",
                                          .title = "DistilBERT",
                                          .architecture = "DistilBertForSequenceClassification",
                                          .layers = distilbert_layers,
                                          .keys = {.width = "dim",
                                                   .blocks = "n_layers",
                                                   .heads = "n_heads",
                                                   .inner_width = "hidden_dim",
                                                   .activation = "activation",
                                                   .dropout = "dropout",
                                                   .attention_dropout = "attention_dropout"},
                                          .blocks = 6,
                                          .is_distilled = true};

/// As `pad_token_id`, where config.json has null.
constexpr int64_t no_padding_token = -1;

Json encoder_keys(const Json& config, const EncoderFamily& family) {
  Json keys = transformers_keys(config, family.type);
  if (keys.empty() || !config.contains("model_type")) return keys;
  // DistilBertConfig takes BERT's names too.
  const EncoderKeys bert;
  for (const auto key : {&EncoderKeys::width, &EncoderKeys::blocks, &EncoderKeys::heads}) {
    if (config.contains(bert.*key)) keys[family.keys.*key] = config.at(bert.*key);
  }
  keys.emplace(family.keys.heads, 12);
  const Json padding = config.value("pad_token_id", Json(0));
  if (padding.is_null()) keys["pad_token_id"] = no_padding_token;
  // nn.Embedding counts a negative one from the end.
  if (padding.is_number_integer() && padding < 0 && config.value("vocab_size", Json()).is_number_integer()) {
    keys["pad_token_id"] = config.at("vocab_size").get<int64_t>() + padding.get<int64_t>();
  }
  return keys;
}

NumberOption<int64_t> encoder_size(std::string_view help, std::optional<int64_t> fallback) {
  return {.help = help, .fallback = fallback, .min = 1, .max = layers::max_size};
}

NumberOption<double> encoder_dropout(std::string_view help, std::optional<double> fallback) {
  return {.help = help, .fallback = fallback, .min = 0, .below = 1};
}

Encoder read_encoder_options(const PretrainedConfig& config, const EncoderFamily& family) {
  const EncoderKeys& keys = family.keys;
  Encoder encoder{
      .vocabulary = config.optional_integer("vocab_size", encoder_size("how many tokens; by default the data's", {})),
      .width = config.integer(keys.width, encoder_size("the width of a token's vector", 768)),
      .blocks =
          config.integer(keys.blocks, {.help = "how many blocks", .fallback = family.blocks, .min = 1, .max = 4096}),
      .heads = config.integer(keys.heads, encoder_size("the heads of each attention", 12)),
      .inner_width = config.integer(keys.inner_width, encoder_size("the MLP's width", 3072)),
      .positions = config.integer("max_position_embeddings", encoder_size("the rows of the table of positions", 512)),
      .eps = 1e-12,
      .dropout = config.number(keys.dropout, encoder_dropout("after the embeddings, and in each block", 0.1)),
      .attention_dropout = config.number(keys.attention_dropout, encoder_dropout("of attention's weights", 0.1)),
      .init = {Initializer::Kind::normal,
               config.number("initializer_range",
                             {.help = "the deviation of new weights", .fallback = 0.02, .min = 0})},
      .labels =
          config.model().optional_integer("num_labels", encoder_size("the head's width; by default the data's", {}))};
  const HiddenAct& activation = config.choice(keys.activation, hidden_acts, {.help = "of the MLP", .fallback = "gelu"});
  encoder.activation_type = activation.layer_type;
  encoder.activation = activation.build();
  const int64_t padding = config.integer(
      "pad_token_id", {.help = family.positions_follow_padding
                                   ? "a token whose vector is not trained; positions count from the next number"
                                   : "a token whose vector is not trained; -1 for none",
                       .fallback = family.positions_follow_padding ? 1 : 0,
                       .min = family.positions_follow_padding ? 0 : no_padding_token,
                       .max = layers::max_size});
  if (padding != no_padding_token) encoder.padding_idx = padding;

  if (family.is_distilled) {
    encoder.head_dropout = config.number("seq_classif_dropout", encoder_dropout("in the head", 0.2));
  } else {
    encoder.token_types =
        config.integer("type_vocab_size", encoder_size("how many token types; a text has the first", 2));
    encoder.eps = config.number("layer_norm_eps", {.help = "added to the variance", .fallback = 1e-12, .min = 1e-37});
    encoder.head_dropout =
        config.optional_number("classifier_dropout", encoder_dropout("in the head; by default hidden_dropout_prob", {}))
            .value_or(encoder.dropout);
  }
  if (encoder.heads > 0 && encoder.width % encoder.heads != 0) {
    config.model().reject(
        keys.heads, fmt::format("is {}, which does not divide {}, {}.", encoder.heads, keys.width, encoder.width));
  }
  return encoder;
}

HostTensor with_sinusoidal_positions(const Parameter& parameter, uint64_t seed) {
  HostTensor tensor = initial_value(parameter, seed);
  if (!parameter.name.ends_with(".position_embeddings.weight")) return tensor;
  const int64_t width = parameter.shape.back();
  for (int64_t index = 0; float& value : tensor.values<float>()) {
    const auto [position, column] = std::div(index++, width);
    const double angle = static_cast<double>(position) /
                         std::pow(10000, static_cast<double>(column - (column % 2)) / static_cast<double>(width));
    value = static_cast<float>(column % 2 == 0 ? std::sin(angle) : std::cos(angle));
  }
  return tensor;
}

ModelOptions read_encoder(const Section& model, const ModelContext& context, const EncoderFamily& family) {
  const PretrainedConfig config(model, context,
                                {.type = family.type,
                                 .title = family.title,
                                 .sizes = {family.keys.blocks, family.keys.heads, family.keys.width},
                                 .witness = family.keys.heads,
                                 .keys_of = [&](const Json& file) { return encoder_keys(file, family); }});
  const Encoder encoder = read_encoder_options(config, family);
  ModelOptions options = layers::model_of(family.layers(encoder).layers);
  options.vocab_size = encoder.vocabulary;
  options.outputs = encoder.labels;
  if (family.is_distilled &&
      config.flag("sinusoidal_pos_embds", false, "whether positions start as sines and cosines")) {
    options.initial_value = with_sinusoidal_positions;
  }
  return options;
}

std::vector<std::string> check_encoder(const Json& model, const Json& config, const EncoderFamily& family) {
  require_model_type(config, family.type);
  const Json theirs = encoder_keys(config, family);
  require_supported(theirs, {{"is_decoder", false},
                             {"is_causal", false},
                             {"add_cross_attention", false},
                             {"position_embedding_type", "absolute"},
                             {"pruned_heads", Json::object()},
                             {"auto_map", Json::object()}});
  require_same(model, theirs, {family.keys.heads});
  if (family.positions_follow_padding) require_same(model, theirs, {"pad_token_id"});
  return overridden_keys(model, theirs, {family.keys.blocks, family.keys.activation, "layer_norm_eps"});
}

Json encoder_for_transformers(const ExportedModel& exported, const EncoderFamily& family) {
  Json keys{{"model_type", family.type}, {"architectures", Json::array({family.architecture})}};
  keys.update(exported_section(exported.config));
  for (const char* key : {"type", "lora", "num_labels"}) keys.erase(key);
  keys["vocab_size"] = exported.model.parameters().front().shape.front();
  if (keys.at("pad_token_id") == no_padding_token) keys["pad_token_id"] = nullptr;
  return keys;
}

/// The heads of pretraining, and buffers that older files hold.
bool is_needless_to_encoder(const std::string& name, const EncoderFamily& family) {
  for (const char* head : {"cls.predictions.", "cls.seq_relationship.", "vocab_transform.", "vocab_layer_norm.",
                           "vocab_projector.", "lm_head.dense.", "lm_head.layer_norm.", "lm_head.decoder."}) {
    if (name.starts_with(head)) return true;
  }
  if (name.ends_with("embeddings.position_ids") || name.ends_with("embeddings.token_type_ids")) return true;
  return family.layers == roberta_layers &&
         (name == "lm_head.bias" || name.starts_with("roberta.pooler.") || name.starts_with("pooler."));
}

template <const EncoderFamily& family>
FrontEnd encoder_preset() {
  return {
      .name = family.type,
      .read = [](const Section& model, const ModelContext& context) { return read_encoder(model, context, family); },
      // The files of the model without a head have no prefix.
      .adapter = {
          .optional_prefixes = {std::string(family.type) + "."},
          .ignores_on_load = [](const auto& tensor) { return is_needless_to_encoder(tensor.name, family); },
          .old_suffixes = {{"LayerNorm.weight", "LayerNorm.gamma"}, {"LayerNorm.bias", "LayerNorm.beta"}},
          .classifies_sequences = true,
          .check = [](const Json& model, const Json& config) { return check_encoder(model, config, family); },
          .library_config = [](const ExportedModel& exported) { return encoder_for_transformers(exported, family); }}};
}

}  // namespace

FrontEnd bert_preset() { return encoder_preset<bert_family>(); }

FrontEnd distilbert_preset() { return encoder_preset<distilbert_family>(); }

FrontEnd roberta_preset() { return encoder_preset<roberta_family>(); }

}  // namespace lockstep
