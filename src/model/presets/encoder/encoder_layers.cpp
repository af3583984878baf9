#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/math/reductions.hpp"
#include "model/presets/encoder/encoder.hpp"

namespace lockstep {
namespace {

struct EncoderNames {
  std::string embeddings;
  std::string blocks;
  // Within a block.
  std::string query;
  std::string key;
  std::string value;
  std::string attention_output;
  std::string attention_norm;
  std::string intermediate;
  std::string output;
  std::string output_norm;
  bool drops_attention_output = true;
};

EncoderNames bert_names(const std::string& model) {
  return {.embeddings = model + ".embeddings.",
          .blocks = model + ".encoder.layer.",
          .query = "attention.self.query",
          .key = "attention.self.key",
          .value = "attention.self.value",
          .attention_output = "attention.output.dense",
          .attention_norm = "attention.output.LayerNorm",
          .intermediate = "intermediate.dense",
          .output = "output.dense",
          .output_norm = "output.LayerNorm"};
}

LayerBuilder encoder_linear(const Encoder& encoder, int64_t width) {
  return layers::linear(width, {.weight_init = encoder.init, .bias_init = Initializer()});
}

LayerBuilder word_embeddings(const Encoder& encoder) {
  const LayerBuilder table = layers::embedding(encoder.width, {.rows = encoder.vocabulary,
                                                               .rows_key = "vocab_size",
                                                               .init = encoder.init,
                                                               .padding_idx = encoder.padding_idx,
                                                               .padding_key = "pad_token_id"});
  LayerBuilder build = [table](LayerContext& context, ValueId ids) {
    // Arrays of ids are padded to one length, and nothing would keep attention from the padding.
    if (const SampleSpec& sample = context.data().sample; !sample.is_uneven() || sample.has_token_targets()) {
      refuse("reads texts that have a label each\n  Give the data as a table, and name its column with \"text\".");
    }
    return table(context, ids);
  };
  build.reads_ids = true;
  return build;
}

/// All tokens of a single text have the type 0.
LayerBuilder token_type_embeddings(const Encoder& encoder) {
  return [=](LayerContext& context, ValueId x) {
    const ValueId table = context.parameter(
        {.name = "weight", .shape = {encoder.token_types, encoder.width}, .initializer = encoder.init});
    return (context.tensor(x) + slice(context.tensor(table), 0, 0, 1)).id();
  };
}

/// RoBERTa counts positions from `padding_idx + 1`, and passes over a "<pad>" that a text may hold.
ops::Tensor roberta_positions(ops::Tensor ids, ops::Tensor positions, int64_t padding_idx) {
  const ops::Tensor counts = cast(ids != padding_idx, DType::f32);
  const ops::Tensor so_far = ops::cumsum(counts, 1);
  const ops::Tensor starts = ops::arange(ids.graph(), ids.size(1)) - positions;
  return cast((so_far - gather(so_far - counts, 1, starts)) * counts, DType::i32) + padding_idx;
}

/// Only RoBERTa's table has a `padding_idx`.
LayerBuilder encoder_positions(const Encoder& encoder, std::optional<int64_t> padding_idx) {
  return [=](LayerContext& context, ValueId x) {
    const int64_t most_tokens = encoder.positions - (padding_idx ? *padding_idx + 1 : 0);
    if (const int64_t tokens = context.data().sample.input().shape.front(); tokens > most_tokens) {
      refuse(
          "has positions for {0} tokens, but the data's context is {1}\n  Set \"data.train.context\" to at most {0}.",
          most_tokens, tokens);
    }
    context.model().limit_context(most_tokens);
    ops::Tensor positions = context.tensor(context.model().positions());
    if (padding_idx)
      positions = roberta_positions(context.tensor(context.model().input(default_input_name)), positions, *padding_idx);
    const ValueId table = context.parameter(
        {.name = "weight",
         .shape = {encoder.positions, encoder.width},
         .initializer = {.kind = encoder.init.kind, .scale = encoder.init.scale, .zero_row = padding_idx}});
    return (context.tensor(x) + call(ops::Embedding(padding_idx), {positions, context.tensor(table)})).id();
  };
}

void append_embeddings(layers::LayerList& net, const Encoder& encoder, const std::string& prefix,
                       std::optional<int64_t> position_padding_idx) {
  net.append(prefix + "word_embeddings", "embedding", word_embeddings(encoder));
  if (encoder.token_types > 0)
    net.append(prefix + "token_type_embeddings", "embedding", token_type_embeddings(encoder));
  net.append(prefix + "position_embeddings", "position_embedding", encoder_positions(encoder, position_padding_idx));
  net.append(prefix + "LayerNorm", "layer_norm", layers::layer_norm({.eps = encoder.eps}));
  net.append(prefix + "dropout", "dropout", layers::dropout(encoder.dropout));
}

LayerBuilder first_token() {
  return [](LayerContext& context, ValueId x) { return context.model().first_tokens(x); };
}

void append_encoder_block(layers::LayerList& net, const Encoder& encoder, const EncoderNames& names, int64_t index) {
  const std::string prefix = fmt::format("{}{}.", names.blocks, index);
  std::string stream = net.last();
  const auto close_branch = [&](const std::string& projection, double dropout, const std::string& norm) {
    net.append(prefix + projection, "linear", encoder_linear(encoder, encoder.width));
    net.append(prefix + projection + ".dropout", "dropout", layers::dropout(dropout));
    net.append(prefix + projection + ".add", "add", layers::add(), {net.last(), stream});
    stream = net.append(prefix + norm, "layer_norm", layers::layer_norm({.eps = encoder.eps})).name;
  };

  std::vector<std::string> projections;
  for (const std::string& name : {names.query, names.key, names.value}) {
    projections.push_back(net.append(prefix + name, "linear", encoder_linear(encoder, encoder.width), {stream}).name);
  }
  net.append(prefix + "attention", "attention",
             layers::attend({.heads = encoder.heads, .dropout = encoder.attention_dropout}), projections);
  // The head reads only each text's first token, so after the last attention nothing needs the others.
  if (index + 1 == encoder.blocks) {
    stream = net.append(prefix + "first_token", "first_token", first_token(), {stream}).name;
    net.append(prefix + "attention.first_token", "first_token", first_token(), {prefix + "attention"});
  }
  close_branch(names.attention_output, names.drops_attention_output ? encoder.dropout : 0, names.attention_norm);

  net.append(prefix + names.intermediate, "linear", encoder_linear(encoder, encoder.inner_width));
  net.append(prefix + names.intermediate + ".act", encoder.activation_type, encoder.activation);
  close_branch(names.output, encoder.dropout, names.output_norm);
}

/// Ends in each text's first token.
layers::LayerList encoder_body(const Encoder& encoder, const EncoderNames& names,
                               std::optional<int64_t> position_padding_idx = std::nullopt) {
  layers::LayerList net;
  append_embeddings(net, encoder, names.embeddings, position_padding_idx);
  for (int64_t block = 0; block < encoder.blocks; ++block) append_encoder_block(net, encoder, names, block);
  return net;
}

LayerBuilder label_scores(const Encoder& encoder) {
  return [=](LayerContext& context, ValueId x) {
    const DataFacts& data = context.data();
    const int64_t needed = data.sample.target().dtype == DType::f32 ? 1 : data.classes;
    return encoder_linear(encoder, encoder.labels.value_or(needed))(context, x);
  };
}

}  // namespace

layers::LayerList bert_layers(const Encoder& encoder) {
  layers::LayerList net = encoder_body(encoder, bert_names("bert"));
  net.append("bert.pooler.dense", "linear", encoder_linear(encoder, encoder.width));
  net.append("bert.pooler.activation", "tanh", layers::tanh());
  net.append("dropout", "dropout", layers::dropout(encoder.head_dropout));
  net.append("classifier", "linear", label_scores(encoder));
  return net;
}

layers::LayerList distilbert_layers(const Encoder& encoder) {
  layers::LayerList net = encoder_body(encoder, {.embeddings = "distilbert.embeddings.",
                                                 .blocks = "distilbert.transformer.layer.",
                                                 .query = "attention.q_lin",
                                                 .key = "attention.k_lin",
                                                 .value = "attention.v_lin",
                                                 .attention_output = "attention.out_lin",
                                                 .attention_norm = "sa_layer_norm",
                                                 .intermediate = "ffn.lin1",
                                                 .output = "ffn.lin2",
                                                 .output_norm = "output_layer_norm",
                                                 .drops_attention_output = false});
  net.append("pre_classifier", "linear", encoder_linear(encoder, encoder.width));
  net.append("pre_classifier.act", "relu", layers::relu());
  net.append("dropout", "dropout", layers::dropout(encoder.head_dropout));
  net.append("classifier", "linear", label_scores(encoder));
  return net;
}

layers::LayerList roberta_layers(const Encoder& encoder) {
  layers::LayerList net = encoder_body(encoder, bert_names("roberta"), encoder.padding_idx);
  net.append("classifier.dense.dropout", "dropout", layers::dropout(encoder.head_dropout));
  net.append("classifier.dense", "linear", encoder_linear(encoder, encoder.width));
  net.append("classifier.dense.act", "tanh", layers::tanh());
  net.append("classifier.dropout", "dropout", layers::dropout(encoder.head_dropout));
  net.append("classifier.out_proj", "linear", label_scores(encoder));
  return net;
}

}  // namespace lockstep
