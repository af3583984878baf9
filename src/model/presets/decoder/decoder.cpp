#include <string>

#include "lockstep/ops/math/activations.hpp"
#include "lockstep/ops/nn/rotary.hpp"
#include "lockstep/ops/nn/swiglu.hpp"
#include "model/presets/decoder/config_json.hpp"
#include "model/presets/decoder/options.hpp"

namespace lockstep {
namespace decoder {
namespace {

constexpr Family llama{.type = "llama",
                       .title = "Llama",
                       .biases = Family::Biases::by_attention_bias_and_mlp_bias,
                       .vocab_size = 32000,
                       .intermediate_size = 11008,
                       .max_position_embeddings = 2048};

constexpr Family mistral{.type = "mistral",
                         .title = "Mistral",
                         .window = Family::Window::in_all_layers,
                         .vocab_size = 32000,
                         .intermediate_size = 14336,
                         .max_position_embeddings = 131072,
                         .num_key_value_heads = 8};

constexpr Family qwen2{.type = "qwen2",
                       .title = "Qwen2",
                       .biases = Family::Biases::on_qkv,
                       .window = Family::Window::by_use_sliding_window,
                       .vocab_size = 151936,
                       .intermediate_size = 22016,
                       .max_position_embeddings = 32768,
                       .num_key_value_heads = 32};

constexpr Family qwen3{.type = "qwen3",
                       .title = "Qwen3",
                       .biases = Family::Biases::by_attention_bias,
                       .window = Family::Window::by_use_sliding_window,
                       .normalizes_heads = true,
                       .vocab_size = 151936,
                       .intermediate_size = 22016,
                       .max_position_embeddings = 32768,
                       .num_key_value_heads = 32,
                       .head_dim = 128};

constexpr const char* tokens_layer = "model.embed_tokens";
constexpr const char* angles_layer = "model.rotary_emb";

Initializer weight_init(const Options& options) { return {Initializer::Kind::normal, options.initializer_range}; }

LayerBuilder dense(const Options& options, int64_t width, bool bias) {
  return layers::linear(width, {.bias = bias, .weight_init = weight_init(options), .bias_init = Initializer()});
}

LayerBuilder norm_of_each_head(const Options& options) {
  return [head_dim = options.head_dim, eps = options.eps](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    const ValueId heads = context.reshape(x, {shape[0], shape[1], shape[2] / head_dim, head_dim});
    return context.reshape(layers::rms_norm({.eps = eps, .normalized_shape = {head_dim}})(context, heads), shape);
  };
}

/// Gives the tokens' cosines and sines, once for all layers.
LayerBuilder angles(const Options& options) {
  return [rope = options.rope, max_positions = options.max_positions](LayerContext& context, ValueId /*x*/) {
    const int64_t tokens = context.data().sample.input().shape.front();
    if (tokens > rope.static_up_to.value_or(tokens)) {
      refuse(
          "has the rope_type {0}, whose frequencies depend on the batch beyond {1} positions, but a sample has {2} "
          "tokens\n  Shorten the data's context to {1}.",
          rope.type, *rope.static_up_to, tokens);
    }
    context.model().limit_context(max_positions.value_or(tokens));
    if (rope.static_up_to) context.model().limit_context(*rope.static_up_to);
    return rotary_table(context.tensor(context.model().positions()), rope.frequencies, rope.attention_factor).id();
  };
}

ValueId rotate(LayerContext& context, ValueId /*x*/) { return context.graph().add(ops::Rotary(), context.inputs()); }

/// Its layer reads the gate, and then what that multiplies. Where the gate is dead, neither gets a gradient.
LayerBuilder gated(const HiddenAct& activation) {
  return [=](LayerContext& context, ValueId gate) {
    if (activation.build != layers::silu) {
      return (context.tensor(activation.build()(context, gate)) * context.tensor(context.inputs()[1])).id();
    }
    const ValueId product = context.graph().add(ops::SwiGlu(), context.inputs());
    context.model().mark_activation(gate, product, ops::activations::silu().live);
    return product;
  };
}

void append_attention(layers::LayerList& net, const Options& options, const std::string& name, int64_t window) {
  const std::string input = net.last();
  const std::string q = name + ".q_";
  const std::string k = name + ".k_";
  const std::string v = name + ".v_";
  net.append(q + "proj", "linear", dense(options, options.heads * options.head_dim, options.qkv_bias));
  for (const std::string& part : {k, v}) {
    net.append(part + "proj", "linear", dense(options, options.kv_heads * options.head_dim, options.qkv_bias), {input});
  }
  for (const std::string& part : {q, k}) {
    if (options.normalizes_heads) net.append(part + "norm", "rms_norm", norm_of_each_head(options), {part + "proj"});
    net.append(part + "rotary", "rotary", rotate, {part + (options.normalizes_heads ? "norm" : "proj"), angles_layer});
  }
  net.append(name, "attention",
             layers::attend({.heads = options.heads,
                             .kv_heads = options.kv_heads,
                             .causal = true,
                             .window = window,
                             .dropout = options.attention_dropout}),
             {q + "rotary", k + "rotary", v + "proj"});
  net.append(name + ".o_proj", "linear", dense(options, options.width, options.output_bias));
}

void append_mlp(layers::LayerList& net, const Options& options, const std::string& name) {
  const std::string input = net.last();
  net.append(name + ".gate_proj", "linear", dense(options, options.inner_width, options.mlp_bias));
  net.append(name + ".up_proj", "linear", dense(options, options.inner_width, options.mlp_bias), {input});
  net.append(name + ".act_fn", options.activation.layer_type, gated(options.activation),
             {name + ".gate_proj", name + ".up_proj"});
  net.append(name + ".down_proj", "linear", dense(options, options.width, options.mlp_bias));
}

ModelOptions assemble(const Options& options) {
  const LayerBuilder norm = layers::rms_norm({.eps = options.eps});
  layers::LayerList net;
  net.append(tokens_layer, "embedding",
             layers::embedding(options.width, {.rows = options.vocabulary,
                                               .rows_key = "vocab_size",
                                               .init = weight_init(options),
                                               .padding_idx = options.pad_token_id,
                                               .padding_key = "pad_token_id"}));
  net.append(angles_layer, "rotary", angles(options));
  std::string stream = tokens_layer;
  for (size_t layer = 0; layer < options.windows.size(); ++layer) {
    const std::string prefix = fmt::format("model.layers.{}.", layer);
    net.append(prefix + "input_layernorm", "rms_norm", norm, {stream});
    append_attention(net, options, prefix + "self_attn", options.windows[layer]);
    stream = net.append(prefix + "self_attn.add", "add", layers::add(), {net.last(), stream}).name;
    net.append(prefix + "post_attention_layernorm", "rms_norm", norm);
    append_mlp(net, options, prefix + "mlp");
    stream = net.append(prefix + "mlp.add", "add", layers::add(), {net.last(), stream}).name;
  }
  net.append("model.norm", "rms_norm", norm);
  Layer& head = net.append("lm_head", "linear", layers::token_scores(options.vocabulary, weight_init(options)));
  if (options.tied) head.tied_to = tokens_layer;
  ModelOptions model = layers::model_of(std::move(net.layers));
  model.vocab_size = options.vocabulary;
  return model;
}

template <const Family& Kind>
FrontEnd preset(const std::vector<std::string>& misnomers) {
  return {.name = Kind.type,
          .misnomers = misnomers,
          .read = [](const Section& model,
                     const ModelContext& context) { return assemble(read_options(Kind, model, context)); },
          // The files of a body without a head lack the prefix, and older ones hold the rotary frequencies.
          .adapter = {
              .optional_prefixes = {"model."},
              .ignores_on_load = [](const LazyTensor& tensor) { return tensor.name.ends_with("rotary_emb.inv_freq"); },
              .saves_tied_copies = false,
              .check = [](const Json& model, const Json& config) { return check(Kind, model, config); },
              .library_config = [](const ExportedModel& exported) { return for_transformers(Kind, exported); }}};
}

}  // namespace
}  // namespace decoder

FrontEnd llama_preset() { return decoder::preset<decoder::llama>({"llama2", "llama3", "smollm2", "tinyllama"}); }
FrontEnd mistral_preset() { return decoder::preset<decoder::mistral>({}); }
FrontEnd qwen2_preset() { return decoder::preset<decoder::qwen2>({"qwen2.5"}); }
FrontEnd qwen3_preset() { return decoder::preset<decoder::qwen3>({}); }

}  // namespace lockstep
