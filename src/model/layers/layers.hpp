#pragma once

// Each type of layer has a reader of its keys, which have PyTorch's names and defaults, and a row in list.cpp. One that
// presets use also has a function here that takes the keys as options.

#include "lockstep/model/options.hpp"
#include "lockstep/model/parameter.hpp"
#include "lockstep/ops/conv2d.hpp"
#include "model/layers/layer.hpp"

namespace lockstep::layers {

/// The most that a width, a kernel size or a stride may be. The vendors' libraries count them in 32 bits.
inline constexpr int64_t max_size = int64_t{1} << 30;

using ReadLayer = LayerBuilder(const Section&);

struct LayerType {
  std::string_view name;
  ReadLayer* read;
  bool has_tensors = false;
  bool merges = false;        ///< It takes several inputs.
  bool mixes_tokens = false;  ///< It works across a sequence, and cannot tell packed samples apart.
};

/// Reads a list of layers, and checks how they are wired. `input_names` are the data's, if the config gives any.
std::vector<Layer> read_list(std::span<const Section> sections, std::span<const std::string> input_names = {});
/// Checks that layers name only the data and earlier layers, and that none is left dangling.
void check_wiring(std::span<const Section> sections, std::span<const Layer> layers,
                  std::span<const std::string> input_names);

/// For a preset, which spells its layers out.
struct LayerList {
  /// Without `inputs`, it reads the layer before it.
  Layer& append(const std::string& name, std::string type, LayerBuilder build, std::vector<std::string> inputs = {}) {
    return layers.emplace_back(Layer{.name = name,
                                     .type = std::move(type),
                                     .key = "the model's " + name,
                                     .build = std::move(build),
                                     .inputs = std::move(inputs)});
  }
  std::string last() const { return layers.back().name; }

  std::vector<Layer> layers;
};

/// The model that runs `list` in order.
ModelOptions model_of(std::vector<Layer> list);

/// For `check_pretrained`: compares the layers that have the same name in two resolved lists.
std::vector<std::string> compare_lists(const Json& ours, const Json& theirs);

/// An input size that PyTorch needs and lockstep infers. If a config states it, it is checked.
struct StatedSize {
  std::string key;
  std::optional<int64_t> value;

  static StatedSize read(const Section& layer, const std::string& key);
  void check(int64_t actual, const Shape& input) const;
};

/// A size that is required, unless the layer is tied to another.
std::optional<int64_t> read_width(const Section& layer, const std::string& key, std::string_view help);

struct Affine {
  bool bias = true;
  std::optional<Initializer> weight_init;  ///< PyTorch's by default.
  std::optional<Initializer> bias_init;
  StoredAs stored_as = StoredAs::itself;
  std::string prefix;  ///< Of `weight` and `bias`, in a layer that has several.
};

/// Declares the weight, whose first axis is the outputs, and if asked their bias. Returns `x` and those.
std::vector<ValueId> with_parameters(const LayerContext& context, ValueId x, const Shape& weight, const Affine& affine);

LayerBuilder linear(int64_t width, const Affine& affine);
/// A language model's head. Without a `vocabulary` it takes the data's.
LayerBuilder token_scores(std::optional<int64_t> vocabulary, Initializer init);

LayerBuilder conv2d(int64_t filters, const ops::Convolution& convolution, const Affine& affine);
LayerBuilder max_pool2d(const ops::Window& window);
LayerBuilder global_avg_pool(bool keepdim);

std::span<const LayerType> activation_types();
LayerBuilder relu();
LayerBuilder gelu();
LayerBuilder gelu_tanh();
LayerBuilder silu();
LayerBuilder tanh();

LayerBuilder dropout(double p);

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  double weight_init = 1;
};

struct LayerNormOptions {
  double eps = 1e-5;
  Shape normalized_shape;  ///< Empty for the last axis.
  bool weight = true;
  bool bias = true;
};

LayerBuilder batch_norm(const BatchNormOptions& options);
LayerBuilder layer_norm(const LayerNormOptions& options);
/// It never has a bias.
LayerBuilder rms_norm(LayerNormOptions options);

struct TableOptions {
  std::optional<int64_t> rows;  ///< By default, as many as the data needs.
  std::string rows_key = "num_embeddings";
  Initializer init{Initializer::Kind::normal, 1};
  std::optional<int64_t>
      padding_idx;  ///< As in PyTorch: that row starts as zeros, and looking it up does not train it.
  std::string padding_key = "padding_idx";
};

struct AttentionOptions {
  int64_t heads = 1;
  int64_t kv_heads = heads;
  std::optional<double> scale;  ///< Of the scores. By default one over the root of a head's width.
  bool causal = false;
  int64_t window = 0;  ///< Hugging Face's `sliding_window`, or 0 for none.
  double dropout = 0;
};

/// Refuses any but [batch, tokens, width].
Shape sequence_shape(const LayerContext& context, ValueId x);

LayerBuilder embedding(std::optional<int64_t> width, const TableOptions& table);
LayerBuilder position_embedding(const TableOptions& table);
/// Without projections. Its three inputs are queries, keys and values, or its one has them side by side.
LayerBuilder attend(const AttentionOptions& options);

LayerBuilder add();

}  // namespace lockstep::layers
