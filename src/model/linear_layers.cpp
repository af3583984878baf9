#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/reshape.hpp"
#include "model/layer_context.hpp"
#include "model/layer_readers.hpp"

namespace lockstep {

LayerBuilder read_linear(const Section& layer) {
  const auto stated = layer.optional_integer("in_features", {.help = "checked against the input", .min = 1});
  const int64_t width = layer.integer("out_features", {.help = "the layer's width", .min = 1, .max = max_layer_size});
  const bool bias = layer.flag("bias", true, "whether a bias is added");

  return [=](LayerContext& context, ValueId x) {
    const Shape shape = context.graph().shape(x);
    // PyTorch would apply it to each row of pixels, which is hardly ever what was meant.
    if (shape.size() < 2 || shape.size() > 3) {
      refuse("needs a flat input, but gets {}\n  Add {{\"type\": \"flatten\"}} before it.", to_batch_string(shape));
    }
    if (stated && *stated != shape.back()) {
      refuse("has in_features {}, but gets {}\n  Leave in_features out: it is inferred.", *stated,
             to_batch_string(shape));
    }
    return context.graph().add(ops::Linear(), context.with_parameters(x, {width, shape.back()}, bias));
  };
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
    return context.graph().add(ops::Reshape(shape), {x});
  };
}

}  // namespace lockstep
