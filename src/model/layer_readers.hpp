#pragma once

// Each reads one type of layer's keys, which have PyTorch's names and defaults.

#include "lockstep/model/layer.hpp"

namespace lockstep {

/// The most that a width, a kernel size or a stride may be. The vendors' libraries count them in 32 bits.
inline constexpr int64_t max_layer_size = int64_t{1} << 30;

LayerBuilder read_linear(const Section& layer);
LayerBuilder read_flatten(const Section& layer);

LayerBuilder read_conv2d(const Section& layer);
LayerBuilder read_max_pool2d(const Section& layer);

LayerBuilder read_relu(const Section& layer);
LayerBuilder read_gelu(const Section& layer);
LayerBuilder read_tanh(const Section& layer);
LayerBuilder read_sigmoid(const Section& layer);
LayerBuilder read_dropout(const Section& layer);

}  // namespace lockstep
