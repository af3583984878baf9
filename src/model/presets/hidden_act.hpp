#pragma once

#include <array>
#include <string_view>

#include "model/layers/layers.hpp"

namespace lockstep {

/// An activation, by its name in transformers' configs.
struct HiddenAct {
  std::string_view name;
  const char* layer_type;
  LayerBuilder (*build)();
};

inline constexpr auto hidden_acts = std::to_array<HiddenAct>({
    {"gelu_new", "gelu", layers::gelu_tanh},
    {"gelu_pytorch_tanh", "gelu", layers::gelu_tanh},
    {"gelu", "gelu", layers::gelu},
    {"relu", "relu", layers::relu},
    {"silu", "silu", layers::silu},
    {"swish", "silu", layers::silu},
});

}  // namespace lockstep
