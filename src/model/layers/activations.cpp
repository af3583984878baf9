#include "lockstep/ops/math/activations.hpp"

#include <array>

#include "model/layers/layers.hpp"

namespace lockstep::layers {
namespace {

namespace activations = ops::activations;

LayerBuilder activation(const ops::ActivationFunction& function) {
  return [=](LayerContext& context, ValueId x) {
    const ValueId y = function.apply(context.tensor(x)).id();
    context.model().mark_activation(x, y, function.live);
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
  return activation(activations::leaky_relu(slope));
}

constexpr auto activation_rows = std::to_array<LayerType>({
    {"relu", [](const Section&) { return relu(); }},
    {"leaky_relu", read_leaky_relu},
    {"gelu", read_gelu},
    {"silu", [](const Section&) { return silu(); }},
    {"tanh", [](const Section&) { return layers::tanh(); }},
    {"sigmoid", [](const Section&) { return activation(activations::sigmoid()); }},
});

}  // namespace

std::span<const LayerType> activation_types() { return activation_rows; }

LayerBuilder relu() { return activation(activations::relu()); }

LayerBuilder gelu() { return activation(activations::gelu()); }

LayerBuilder gelu_tanh() { return activation(activations::gelu_tanh()); }

LayerBuilder silu() { return activation(activations::silu()); }

LayerBuilder tanh() { return activation(activations::tanh()); }

}  // namespace lockstep::layers
