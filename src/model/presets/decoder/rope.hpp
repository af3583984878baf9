#pragma once

// Rotary position embeddings with their scalings, as in transformers' modeling_rope_utils.py.

#include <optional>
#include <string_view>
#include <vector>

#include "model/presets/pretrained_config.hpp"

namespace lockstep::decoder {

struct Rope {
  std::string_view type;
  std::vector<float> frequencies;  ///< In radians for each position: one for each pair of a head's elements.
  double attention_factor = 1;     ///< Of the cosines and sines.
  /// Beyond so many positions, transformers changes the frequencies with each batch's length.
  std::optional<int64_t> static_up_to;
};

/// Reads `rope_theta` and `rope_scaling`, or `rope_parameters`, which holds the keys of both.
Rope read_rope(const PretrainedConfig& keys, int64_t head_dim, std::optional<int64_t> max_positions);

/// What a config.json or a resolved `model` section says in either spelling, as `rope_parameters`.
Json rope_parameters_in(const Json& keys);

/// Puts those into `keys` in both spellings.
void set_rope_keys(Json& keys, const Json& parameters);

}  // namespace lockstep::decoder
