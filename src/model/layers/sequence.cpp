#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

std::optional<int64_t> stated_rows(const LayerContext& context, const TableOptions& table) {
  const std::optional<Shape> tied = context.tied_weight();
  return table.rows || !tied ? table.rows : tied->front();
}

std::optional<int64_t> padding_row(const TableOptions& table, int64_t rows) {
  if (!table.padding_idx) return std::nullopt;
  const int64_t row = *table.padding_idx < 0 ? *table.padding_idx + rows : *table.padding_idx;
  if (row < 0 || row >= rows) refuse("has {} {}, but only {} rows", table.padding_key, *table.padding_idx, rows);
  return row;
}

}  // namespace

Shape sequence_shape(const LayerContext& context, ValueId x) {
  const Shape shape = context.graph().shape(x);
  if (shape.size() != 3) refuse("needs an input of [batch, tokens, width], but gets {}", to_batch_string(shape));
  return shape;
}

LayerBuilder embedding(std::optional<int64_t> width, const TableOptions& table) {
  LayerBuilder build = [=](LayerContext& context, ValueId ids) {
    const int64_t needed = context.model().source_of(ids).ids;
    const int64_t rows = stated_rows(context, table).value_or(needed);
    if (rows == 0) refuse("needs {}, since the data does not say how many ids there are", table.rows_key);
    if (rows < needed) {
      refuse("has {0} {1}, but the data has ids up to {2}\n  Raise {0} to {3}, or check the data's tokenizer.",
             table.rows_key, rows, needed - 1, needed);
    }
    Initializer init = table.init;
    init.zero_row = padding_row(table, rows);
    const ValueId weight = context.parameter({.name = "weight",
                                              .shape = {rows, width ? *width : context.tied_weight()->back()},
                                              .is_table = true,
                                              .initializer = init});
    return context.graph().add(ops::Embedding(init.zero_row), {ids, weight});
  };
  build.reads_ids = true;
  return build;
}

LayerBuilder read_embedding(const Section& layer) {
  const std::optional<int64_t> rows = layer.optional_integer(
      "num_embeddings", {.help = "how many ids there are; by default the data's", .min = 1, .max = max_size});
  const std::optional<int64_t> padding_idx = layer.optional_integer(
      "padding_idx", {.help = "a row that starts as zeros, and is not trained", .min = -max_size, .max = max_size});
  return embedding(read_width(layer, "embedding_dim", "the width of each id's vector"),
                   {.rows = rows, .padding_idx = padding_idx});
}

LayerBuilder position_embedding(const TableOptions& table) {
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = sequence_shape(context, x);
    const bool decodes = context.pass() == Pass::decode;
    const bool packs = context.model().sequences().has_value();
    const int64_t tokens = decodes || packs ? context.data().sample.input().shape.front() : shape[1];
    const int64_t rows = stated_rows(context, table).value_or(tokens);
    if (rows < tokens) {
      refuse("has {0} {1}, but a sample has {2} tokens\n  Shorten the data's context, or raise {0}.", table.rows_key,
             rows, tokens);
    }
    context.model().limit_context(rows);
    const ValueId weight = context.parameter({.name = "weight", .shape = {rows, shape[2]}, .initializer = table.init});
    if (packs) {
      return ops::add(context.graph(), x, context.graph().add(ops::Embedding(), {context.model().positions(), weight}));
    }
    std::vector<ValueId> inputs{x, weight};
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

}  // namespace lockstep::layers
