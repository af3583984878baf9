#include <array>
#include <cmath>

#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/tensor.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

using ops::Tensor;

LayerBuilder activation(LiveRange live, const std::function<Tensor(Tensor)>& function) {
  return [=](LayerContext& context, ValueId x) {
    const ValueId y = function(context.tensor(x)).id();
    context.model().mark_activation(x, y, live);
    return y;
  };
}

LayerBuilder read_gelu(const Section& layer) {
  const ChoiceOption form{.help = "none is the exact form", .fallback = "none", .choices = {"none", "tanh"}};
  return layer.choice("approximate", form) == 0 ? gelu() : gelu_tanh();
}

LayerBuilder read_leaky_relu(const Section& layer) {
  const double slope =
      layer.number("negative_slope", {.help = "the slope below 0", .fallback = 0.01, .min = -1e30, .max = 1e30});
  const LiveRange live = std::abs(slope) < 1.0 / 5000 ? LiveRange{.above = 0} : LiveRange();
  return activation(live, [=](Tensor x) { return where(x > 0, x, x * slope); });
}

/// One that the kernel before it can apply as its epilogue.
LayerBuilder fused(LiveRange live, ops::PointwiseFunction function) {
  return activation(live, [=](Tensor x) { return call(ops::Pointwise(function), {x}); });
}

// A row gives the live range, and the function as an expression of tensors or as a fused op.
constexpr auto activation_rows = std::to_array<LayerType>({
    {"relu", [](const Section&) { return relu(); }},
    {"leaky_relu", read_leaky_relu},
    {"gelu", read_gelu},
    {"silu", [](const Section&) { return activation({.above = -11}, [](Tensor x) { return x * sigmoid(x); }); }},
    {"tanh", [](const Section&) { return fused({.above = -5, .below = 5}, ops::PointwiseFunction::tanh); }},
    {"sigmoid", [](const Section&) { return fused({.above = -10, .below = 10}, ops::PointwiseFunction::sigmoid); }},
});

}  // namespace

std::span<const LayerType> activation_types() { return activation_rows; }

LayerBuilder relu() { return fused({.above = 0}, ops::PointwiseFunction::relu); }

LayerBuilder gelu() { return fused({.above = -4.5}, ops::PointwiseFunction::gelu); }

LayerBuilder gelu_tanh() { return fused({.above = -4.5}, ops::PointwiseFunction::gelu_tanh); }

}  // namespace lockstep::layers
