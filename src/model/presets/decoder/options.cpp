#include "model/presets/decoder/options.hpp"

#include <algorithm>
#include <string>

#include "lockstep/core/text.hpp"
#include "model/presets/decoder/config_json.hpp"

namespace lockstep::decoder {
namespace {

constexpr int64_t max_layers = 4096;
constexpr int64_t max_heads = 1 << 14;

NumberOption<int64_t> a_size(std::string_view help, std::optional<int64_t> fallback, int64_t most = layers::max_size) {
  return {.help = help, .fallback = fallback, .min = 1, .max = most};
}

void read_heads(const Family& family, const PretrainedConfig& keys, Options& options) {
  options.heads = keys.integer("num_attention_heads", a_size("the heads of queries", 32, max_heads));
  // The family's number is meant for its usual count of heads.
  const int64_t usual = family.num_key_value_heads.value_or(options.heads);
  options.kv_heads =
      keys.integer("num_key_value_heads",
                   a_size("the heads of keys and values; by default transformers' count if it fits, or else all",
                          options.heads % usual == 0 ? usual : options.heads, max_heads));
  options.head_dim = keys.integer(
      "head_dim", a_size(family.head_dim ? "a head's width" : "a head's width; by default its share of hidden_size",
                         family.head_dim.value_or(options.width / options.heads), max_heads));
  if (options.heads % options.kv_heads != 0) {
    keys.model().reject("num_key_value_heads", fmt::format("is {}, which does not divide num_attention_heads, {}.",
                                                           options.kv_heads, options.heads));
  }
  if (family.type == "llama" && options.width % options.heads != 0) {
    keys.model().reject("num_attention_heads",
                        fmt::format("is {}, which does not divide hidden_size, {}.", options.heads, options.width));
  } else if (options.head_dim % 2 != 0 || options.head_dim == 0) {
    keys.model().reject(
        "head_dim",
        fmt::format("is {}, but rotary positions turn a head's elements in pairs. Make it even.", options.head_dim));
  }
}

void read_biases(const Family& family, const PretrainedConfig& keys, Options& options) {
  using enum Family::Biases;
  if (family.biases == by_attention_bias || family.biases == by_attention_bias_and_mlp_bias) {
    options.output_bias = keys.flag("attention_bias", false, "whether attention's four projections add a bias");
  }
  options.qkv_bias = options.output_bias || family.biases == on_qkv;
  options.mlp_bias = family.biases == by_attention_bias_and_mlp_bias &&
                     keys.flag("mlp_bias", false, "whether the MLP's three projections add a bias");
}

std::vector<int64_t> read_windows(const Family& family, const PretrainedConfig& keys, int64_t count) {
  std::vector<int64_t> windows(count);
  if (family.window == Family::Window::none) return windows;
  int64_t window = keys.integer(
      "sliding_window",
      {.help = "how many tokens attention sees; 0 for all", .fallback = 4096, .min = 0, .max = layers::max_size});
  int64_t first = 0;
  if (family.window == Family::Window::by_use_sliding_window) {
    if (!keys.flag("use_sliding_window", false, "whether any layer has that window")) window = 0;
    first = keys.integer("max_window_layers", {.help = "the first layer that has it", .fallback = 28, .min = 0});
  }
  const std::vector<std::string> types =
      keys.texts("layer_types", "for each layer, full_attention or sliding_attention, which has the window");
  if (types.empty()) {
    std::fill(windows.begin() + std::min(first, count), windows.end(), window);
    return windows;
  }

  if (std::ssize(types) < count) {
    keys.model().reject("layer_types", fmt::format("lists {}, but num_hidden_layers is {}.",
                                                   count_of(std::ssize(types), "layer"), count));
  }
  for (int64_t layer = 0; layer < std::min(count, std::ssize(types)); ++layer) {
    if (types[layer] == "full_attention") continue;
    windows[layer] = window;
    if (types[layer] == "sliding_attention" && window > 0) continue;
    keys.model().reject("layer_types", types[layer] == "sliding_attention"
                                           ? "has sliding_attention, but the model has no sliding window."
                                           : "has " + quote(types[layer]) + ", which is not supported.");
    break;
  }
  return windows;
}

}  // namespace

Options read_options(const Family& family, const Section& model, const ModelContext& context) {
  const PretrainedConfig keys(model, context,
                              {.type = family.type,
                               .title = family.title,
                               .sizes = {"num_hidden_layers", "num_attention_heads", "hidden_size"},
                               .witness = "num_attention_heads",
                               .keys_of = [&](const Json& config) { return keys_in(family, config); }});
  const int64_t count =
      keys.integer("num_hidden_layers",
                   a_size("how many blocks. Every key's default is init_from's, if it has a config", 32, max_layers));
  Options options{
      .width = keys.integer("hidden_size", a_size("the width of a token's vector", 4096)),
      .inner_width = keys.integer("intermediate_size", a_size("the MLP's width", family.intermediate_size)),
      .vocabulary = keys.optional_integer("vocab_size", a_size("how many tokens; by default the data's", {})),
      .max_positions =
          keys.optional_integer("max_position_embeddings", a_size("the longest context; by default the data's", {})),
      .pad_token_id =
          keys.optional_integer("pad_token_id", {.help = "the embedding's padding_idx, which is not trained",
                                                 .min = -layers::max_size,
                                                 .max = layers::max_size}),
      .activation = keys.choice("hidden_act", hidden_acts, {.help = "of the MLP's gate", .fallback = "silu"}),
      .eps = keys.number("rms_norm_eps", {.help = "added to the mean square", .fallback = 1e-6, .min = 1e-37}),
      .attention_dropout = keys.number(
          "attention_dropout",
          {.help = "the fraction of attention's weights that is dropped", .fallback = 0, .min = 0, .below = 1}),
      .initializer_range = keys.number(
          "initializer_range", {.help = "the deviation of the first weights", .fallback = 0.02, .min = 0, .max = 1}),
      .normalizes_heads = family.normalizes_heads,
      .tied = keys.flag("tie_word_embeddings", false, "whether the head shares the table of tokens")};
  read_heads(family, keys, options);
  read_biases(family, keys, options);
  options.windows = read_windows(family, keys, count);
  options.rope = read_rope(keys, options.head_dim, options.max_positions);
  return options;
}

}  // namespace lockstep::decoder
