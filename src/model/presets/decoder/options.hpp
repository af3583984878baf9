#pragma once

// Llama and its relatives: their keys, which are those of transformers' config.json.

#include <optional>
#include <string_view>
#include <vector>

#include "model/presets/decoder/rope.hpp"
#include "model/presets/hidden_act.hpp"

namespace lockstep::decoder {

/// What sets a family's class in transformers apart, and its defaults there.
struct Family {
  enum class Biases {
    none,
    on_qkv,
    by_attention_bias,
    by_attention_bias_and_mlp_bias,
  };
  enum class Window {
    none,
    in_all_layers,
    by_use_sliding_window,  ///< Then from `max_window_layers` on.
  };

  std::string_view type;
  std::string_view title;  ///< As its classes' names start.
  Biases biases = Biases::none;
  Window window = Window::none;
  bool normalizes_heads = false;  ///< Of queries and keys.
  int64_t vocab_size = 0;
  int64_t intermediate_size = 0;
  int64_t max_position_embeddings = 0;
  std::optional<int64_t> num_key_value_heads;
  std::optional<int64_t> head_dim;
};

struct Options {
  int64_t width = 0;
  int64_t inner_width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  std::vector<int64_t> windows;  ///< One for each layer: how many tokens its attention sees, or 0 for all.
  std::optional<int64_t> vocabulary;
  std::optional<int64_t> max_positions;
  std::optional<int64_t> pad_token_id;
  HiddenAct activation;
  Rope rope;
  double eps = 0;
  double attention_dropout = 0;
  double initializer_range = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool normalizes_heads = false;
  bool tied = false;
};

Options read_options(const Family& family, const Section& model, const ModelContext& context);

}  // namespace lockstep::decoder
