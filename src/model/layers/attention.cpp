#include "lockstep/ops/attention.hpp"

#include <cmath>
#include <vector>

#include "lockstep/ops/attention_layout.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

void require_whole_heads(const Shape& qkv, int64_t heads) {
  if (qkv[2] % 3 != 0) {
    refuse("needs queries, keys and values side by side, but the width of {} is no multiple of 3",
           to_batch_string(qkv));
  }
  if (qkv[2] / 3 % heads != 0) refuse("has {} heads, which do not divide its width of {}", heads, qkv[2] / 3);
}

ValueId attend_to_cache(const LayerContext& context, ops::AttentionOptions options, std::vector<ValueId> qkv) {
  const ops::AttentionLayout layout(options, context.graph().types(qkv));
  const ValueId cache = context.model().add_cache(2 * layout.kv_width());
  qkv.insert(qkv.begin(), {cache, context.model().position()});
  options.causal = true;  // Otherwise `generate` refuses the model.
  return context.graph().add(ops::CachedAttention(options), qkv);
}

// The tensors and their initial values are those of PyTorch's MultiheadAttention.
LayerBuilder projected_attention(const AttentionOptions& options, bool bias) {
  return [=](LayerContext& context, ValueId x) {
    const int64_t width = sequence_shape(context, x).back();
    const Initializer xavier{Initializer::Kind::uniform, std::sqrt(6.0 / static_cast<double>(4 * width))};
    const ValueId qkv = linear(
        3 * width, {.bias = bias, .weight_init = xavier, .bias_init = Initializer(), .prefix = "in_proj_"})(context, x);
    const ValueId mixed = attend(options)(context, qkv);
    return linear(width, {.bias = bias, .bias_init = Initializer(), .prefix = "out_proj."})(context, mixed);
  };
}

}  // namespace

LayerBuilder attend(const AttentionOptions& options) {
  return [=](LayerContext& context, ValueId first) {
    ModelBuilder& model = context.model();
    std::vector inputs = context.inputs().size() == 3 ? context.inputs() : std::vector{first};
    const Shape shape = sequence_shape(context, first);
    if (inputs.size() == 1 && options.kv_heads == options.heads) require_whole_heads(shape, options.heads);
    if (!options.causal) model.mark_not_causal("Set its \"is_causal\" to true.");

    ops::AttentionOptions op{.heads = options.heads,
                             .kv_heads = options.kv_heads,
                             .scale = options.scale,
                             .causal = options.causal,
                             .window = options.window};
    if (context.pass() == Pass::decode) return attend_to_cache(context, op, inputs);
    if (const std::optional<ops::Sequences> sequences = model.sequences()) {
      op.longest = sequences->longest;
      inputs.insert(inputs.end(), {sequences->starts, sequences->lengths});
    }
    if (context.pass() == Pass::train && options.dropout > 0) {
      op.dropout = {options.dropout, context.index()};
      inputs.push_back(model.sample_keys());
    }
    return context.graph().add(ops::Attention(op), inputs);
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
  const LayerBuilder build = projects ? projected_attention(options, bias) : attend(options);
  return [=](LayerContext& context, ValueId x) {
    const Shape shape = sequence_shape(context, x);
    stated.check(projects ? shape.back() : shape.back() / 3, shape);
    return build(context, x);
  };
}

}  // namespace lockstep::layers
