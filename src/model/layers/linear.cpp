#include "lockstep/ops/linear.hpp"

#include <cmath>

#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "model/layers/layers.hpp"
#include "model/lora/modules.hpp"

namespace lockstep::layers {
namespace {

/// PyTorch's Kaiming-uniform with a = √5 comes to this bound, for weights and biases alike.
Initializer kaiming_uniform(int64_t fan_in) {
  return {Initializer::Kind::uniform, 1 / std::sqrt(static_cast<double>(fan_in))};
}

/// What the layer's LoRA adapter adds to its output, if it has one.
std::optional<ops::Tensor> lora_update(const LayerContext& context, ValueId x, int64_t width,
                                       const std::string& prefix) {
  ModelBuilder& model = context.model();
  const LoraOptions* options = model.lora();
  if (options == nullptr) return std::nullopt;
  const std::string module = lora::module_of(context.name() + "." + prefix + "weight");
  model.mark_linear(module);
  if (!lora::adapts(*options, module, context.tied_weight().has_value())) return std::nullopt;

  const int64_t inputs = context.graph().shape(x).back();
  const ValueId a = context.parameter({.name = prefix + std::string(lora::a_name),
                                       .shape = {options->r, inputs},
                                       .initializer = kaiming_uniform(inputs)});
  const size_t b = context.declare({.name = prefix + std::string(lora::b_name), .shape = {width, options->r}});
  // Each adapter has a mask of its own, also where a layer has several, or runs twice.
  const uint64_t stream = context.index() + (uint64_t{b} << 32U);
  const ops::Tensor low_rank = context.tensor(model.linear_after_dropout(x, a, options->dropout, stream));
  // The scale is applied where a token has only r values.
  return ops::linear(options->scale() == 1 ? low_rank : low_rank * options->scale(), context.tensor(model.value_of(b)));
}

}  // namespace

std::vector<ValueId> with_parameters(const LayerContext& context, ValueId x, const Shape& weight,
                                     const Affine& affine) {
  const Initializer usual = kaiming_uniform(element_count(weight) / weight.front());
  std::vector<ValueId> inputs{x, context.parameter({.name = affine.prefix + "weight",
                                                    .shape = weight,
                                                    .stored_as = affine.stored_as,
                                                    .initializer = affine.weight_init.value_or(usual)})};
  if (affine.bias) {
    inputs.push_back(context.parameter(
        {.name = affine.prefix + "bias", .shape = {weight.front()}, .initializer = affine.bias_init.value_or(usual)}));
  }
  return inputs;
}

LayerBuilder linear(int64_t width, const Affine& affine) {
  return [=](LayerContext& context, ValueId x) {
    const Shape weight{width, context.graph().shape(x).back()};
    const std::vector<ValueId> inputs = with_parameters(context, x, weight, affine);
    // The update comes first, so that the large product adds it as its epilogue, and writes the output only once.
    const std::optional<ops::Tensor> update = lora_update(context, x, width, affine.prefix);
    const ValueId y = context.graph().add(ops::Linear(), inputs);
    return update ? ops::add(context.graph(), y, update->id()) : y;
  };
}

LayerBuilder token_scores(std::optional<int64_t> vocabulary, Initializer init) {
  return [=](LayerContext& context, ValueId x) {
    const int64_t tokens = vocabulary.value_or(context.data().sample.fields.front().ids);
    return linear(tokens, {.bias = false, .weight_init = init})(context, x);
  };
}

LayerBuilder read_linear(const Section& layer) {
  const StatedSize stated = StatedSize::read(layer, "in_features");
  const std::optional<int64_t> width = read_width(layer, "out_features", "the layer's width");
  const bool bias = layer.flag("bias", true, "whether a bias is added");

  LayerBuilder build = [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    // PyTorch would apply it to each row of pixels, which is hardly ever what was meant.
    if (shape.size() < 2 || shape.size() > 3) {
      refuse("needs a flat input, but gets {}\n  Add {{\"type\": \"flatten\"}} before it.", to_batch_string(shape));
    }
    stated.check(shape.back(), shape);
    return linear(width ? *width : context.tied_weight()->front(), {.bias = bias})(context, x);
  };
  build.scores_ids = true;
  build.outputs = width;
  return build;
}

LayerBuilder read_flatten(const Section& layer) {
  const int64_t start = layer.integer("start_dim", {.help = "the first axis that is merged", .fallback = 1, .min = 1});
  const int64_t end = layer.integer("end_dim", {.help = "the last axis that is merged", .fallback = -1});

  return [=](LayerContext& context, ValueId x) {
    Shape shape = context.graph().shape(x);
    const int64_t last = end < 0 ? end + std::ssize(shape) : end;
    if (start > last || last >= std::ssize(shape)) {
      refuse("merges axes {} to {}, which {} does not have", start, end, to_batch_string(shape));
    }
    shape[start] = element_count(Shape(shape.begin() + start, shape.begin() + last + 1));
    shape.erase(shape.begin() + start + 1, shape.begin() + last + 1);
    return context.reshape(x, shape);
  };
}

}  // namespace lockstep::layers
