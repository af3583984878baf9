#include "lockstep/ops/linear.hpp"

#include <cmath>

#include "model/layers/layers.hpp"

namespace lockstep::layers {

std::vector<ValueId> with_parameters(const LayerContext& context, ValueId x, const Shape& weight,
                                     const Affine& affine) {
  // PyTorch's Kaiming-uniform with a = √5 comes to this bound, for weights and biases alike.
  const int64_t fan_in = element_count(weight) / weight.front();
  const Initializer usual{Initializer::Kind::uniform, 1 / std::sqrt(static_cast<double>(fan_in))};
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
    return context.graph().add(ops::Linear(), with_parameters(context, x, weight, affine));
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
