#include "lockstep/ops/dropout.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {

LayerBuilder dropout(double p) {
  return [=](LayerContext& context, ValueId x) {
    if (context.pass() != Pass::train || p == 0) return x;
    const auto drop = [&](ValueId samples) {
      return context.graph().add(ops::Dropout(p, context.index()), {samples, context.model().sample_keys()});
    };
    const Shape shape = context.graph().shape(x);
    if (shape.front() == context.batch()) return drop(x);
    // In a tower, a sample has several rows.
    return context.reshape(drop(context.reshape(x, {context.batch(), element_count(shape) / context.batch()})), shape);
  };
}

LayerBuilder read_dropout(const Section& layer) {
  return dropout(layer.number("p", {.help = "the fraction that is dropped", .fallback = 0.5, .min = 0, .below = 1}));
}

}  // namespace lockstep::layers
