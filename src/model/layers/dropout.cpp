#include "model/layers/layers.hpp"

namespace lockstep::layers {

LayerBuilder dropout(double p) {
  return [=](LayerContext& context, ValueId x) { return context.model().dropout(x, p, context.index()); };
}

LayerBuilder read_dropout(const Section& layer) {
  return dropout(layer.number("p", {.help = "the fraction that is dropped", .fallback = 0.5, .min = 0, .below = 1}));
}

}  // namespace lockstep::layers
