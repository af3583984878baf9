#include "lockstep/ops/dropout.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "model/layer_context.hpp"
#include "model/layer_readers.hpp"

namespace lockstep {
namespace {

using ops::PointwiseFunction;

LayerBuilder activation(PointwiseFunction function) {
  return [=](LayerContext& context, ValueId x) {
    context.mark_activation(x);
    return context.graph().add(ops::Pointwise(function), {x});
  };
}

}  // namespace

LayerBuilder read_relu(const Section& /*layer*/) { return activation(PointwiseFunction::relu); }

LayerBuilder read_tanh(const Section& /*layer*/) { return activation(PointwiseFunction::tanh); }

LayerBuilder read_sigmoid(const Section& /*layer*/) { return activation(PointwiseFunction::sigmoid); }

LayerBuilder read_gelu(const Section& layer) {
  const bool exact = layer.choice("approximate", {.fallback = "none", .choices = {"none", "tanh"}}) == 0;
  return activation(exact ? PointwiseFunction::gelu : PointwiseFunction::gelu_tanh);
}

LayerBuilder read_dropout(const Section& layer) {
  const double p = layer.number("p", {.help = "the share that is dropped", .fallback = 0.5, .min = 0, .below = 1});
  return [=](LayerContext& context, ValueId x) {
    if (!context.is_training() || p == 0) return x;
    return context.graph().add(ops::Dropout(p, context.index()), {x, context.sample_keys()});
  };
}

}  // namespace lockstep
