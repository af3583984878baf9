#include <cmath>

#include "lockstep/ops/attention.hpp"
#include "lockstep/ops/embedding.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

Shape sequence_shape(const LayerContext& context, ValueId x) {
  const Shape shape = context.graph().shape(x);
  if (shape.size() != 3) refuse("needs an input of [batch, tokens, width], but gets {}", to_batch_string(shape));
  return shape;
}

std::optional<int64_t> stated_rows(const LayerContext& context, const TableOptions& table) {
  const std::optional<Shape> tied = context.tied_weight();
  return table.rows || !tied ? table.rows : tied->front();
}

void require_whole_heads(int64_t width, int64_t heads) {
  if (width % heads != 0) refuse("has {} heads, which do not divide its width of {}", heads, width);
}

// The tensors and their initial values are those of PyTorch's MultiheadAttention.
LayerBuilder projected_attention(const AttentionOptions& options, bool bias) {
  return [=](LayerContext& context, ValueId x) {
    const int64_t width = sequence_shape(context, x).back();
    const Initializer xavier{Initializer::Kind::uniform, std::sqrt(6.0 / static_cast<double>(4 * width))};
    const ValueId qkv = linear(
        3 * width, {.bias = bias, .weight_init = xavier, .bias_init = Initializer(), .prefix = "in_proj_"})(context, x);
    const ValueId mixed = bare_attention(options)(context, qkv);
    return linear(width, {.bias = bias, .bias_init = Initializer(), .prefix = "out_proj."})(context, mixed);
  };
}

}  // namespace

LayerBuilder embedding(std::optional<int64_t> width, const TableOptions& table) {
  LayerBuilder build = [=](LayerContext& context, ValueId ids) {
    const int64_t needed = context.model().source_of(ids).ids;
    const int64_t rows = stated_rows(context, table).value_or(needed);
    if (rows == 0) refuse("needs {}, since the data does not say how many ids there are", table.rows_key);
    if (rows < needed) {
      refuse("has {0} {1}, but the data has ids up to {2}\n  Raise {0} to {3}, or check the data's tokenizer.",
             table.rows_key, rows, needed - 1, needed);
    }
    const ValueId weight = context.parameter({.name = "weight",
                                              .shape = {rows, width ? *width : context.tied_weight()->back()},
                                              .is_table = true,
                                              .initializer = table.init});
    return context.graph().add(ops::Embedding(), {ids, weight});
  };
  build.reads_ids = true;
  return build;
}

LayerBuilder read_embedding(const Section& layer) {
  const std::optional<int64_t> rows = layer.optional_integer(
      "num_embeddings", {.help = "how many ids there are; by default the data's", .min = 1, .max = max_size});
  layer.forbid("padding_idx", "is not supported: every row is trained. Remove it.");
  return embedding(read_width(layer, "embedding_dim", "the width of each id's vector"), {.rows = rows});
}

LayerBuilder position_embedding(const TableOptions& table) {
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = sequence_shape(context, x);
    const bool decodes = context.pass() == Pass::decode;
    const int64_t tokens = decodes ? context.data().sample.input().shape.front() : shape[1];
    const int64_t rows = stated_rows(context, table).value_or(tokens);
    if (rows < tokens) {
      refuse("has {0} {1}, but a sample has {2} tokens\n  Shorten the data's context, or raise {0}.", table.rows_key,
             rows, tokens);
    }
    context.model().limit_context(rows);
    std::vector<ValueId> inputs{
        x, context.parameter({.name = "weight", .shape = {rows, shape[2]}, .initializer = table.init})};
    if (decodes) inputs.push_back(context.model().position());
    return context.graph().add(ops::PositionEmbedding(), inputs);
  };
}

LayerBuilder read_position_embedding(const Section& layer) {
  const LayerBuilder build = position_embedding(
      {.rows = layer.optional_integer(
           "num_embeddings",
           {.help = "how many positions there are; by default the data's context", .min = 1, .max = max_size})});
  const StatedSize stated = StatedSize::read(layer, "embedding_dim");
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = sequence_shape(context, x);
    stated.check(shape.back(), shape);
    return build(context, x);
  };
}

LayerBuilder bare_attention(const AttentionOptions& options) {
  return [=](LayerContext& context, ValueId qkv) {
    const Shape shape = sequence_shape(context, qkv);
    if (shape[2] % 3 != 0) {
      refuse("needs queries, keys and values side by side, but the width of {} is no multiple of 3",
             to_batch_string(shape));
    }
    require_whole_heads(shape[2] / 3, options.heads);
    if (!options.causal) context.model().mark_not_causal("Set its \"is_causal\" to true.");
    if (context.pass() == Pass::decode) {
      return context.graph().add(ops::CachedAttention(options.heads),
                                 {qkv, context.model().add_cache(shape[2] / 3 * 2), context.model().position()});
    }
    const ops::Attention attention({.heads = options.heads,
                                    .causal = options.causal,
                                    .dropout = {context.pass() == Pass::train ? options.dropout : 0, context.index()}});
    std::vector<ValueId> inputs{qkv};
    if (attention.options.drops()) inputs.push_back(context.model().sample_keys());
    return context.graph().add(attention, inputs);
  };
}

LayerBuilder read_attention(const Section& layer) {
  const StatedSize stated = StatedSize::read(layer, "embed_dim");
  const AttentionOptions options{
      .heads = layer.integer("num_heads", {.help = "how many heads share the width", .min = 1, .max = max_size}),
      .causal = layer.flag("is_causal", false, "whether a token sees only itself and those before it"),
      .dropout = layer.number(
          "dropout", {.help = "the fraction of weights that is dropped", .fallback = 0, .min = 0, .below = 1})};
  const bool bias = layer.flag("bias", true, "whether the projections add a bias");
  const bool projects = layer.flag("projections", true, "false for no weights: the input is queries, keys and values");
  if (!layer.flag("batch_first", true, "only true is supported")) {
    layer.reject("batch_first", "can only be true: the batch is always the first axis. Remove it.");
  }
  const LayerBuilder build = projects ? projected_attention(options, bias) : bare_attention(options);
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = sequence_shape(context, x);
    stated.check(projects ? shape.back() : shape.back() / 3, shape);
    return build(context, x);
  };
}

}  // namespace lockstep::layers
