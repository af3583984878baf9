#include "lockstep/model/layer.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "lockstep/core/text.hpp"
#include "model/layer_readers.hpp"

namespace lockstep {
namespace {

struct LayerType {
  std::string_view name;
  LayerBuilder (*read)(const Section&);
};

constexpr auto layer_types = std::to_array<LayerType>({
    {"linear", read_linear},
    {"conv2d", read_conv2d},
    {"max_pool2d", read_max_pool2d},
    {"flatten", read_flatten},
    {"relu", read_relu},
    {"gelu", read_gelu},
    {"tanh", read_tanh},
    {"sigmoid", read_sigmoid},
    {"dropout", read_dropout},
});

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter == '-';
  });
}

Layer read_layer(const Section& layer, size_t index) {
  const LayerType& type = layer.choice("type", layer_types,
                                       {.help = "the kind of layer",
                                        .unbuilt = {"avg_pool2d", "global_avg_pool", "batch_norm", "layer_norm",
                                                    "embedding", "position_embedding", "attention", "add", "concat"},
                                        .selects_keys = true});
  layer.unbuilt("inputs");
  layer.unbuilt("tied_to");
  return {.name = layer.text("name", std::to_string(index), "what its tensors' names start with"),
          .type = std::string(type.name),
          .key = layer.name(),
          .build = type.read(layer)};
}

}  // namespace

ModelOptions read_model_options(const Section& model) {
  if (model.has("type")) {
    model.choice("type",
                 {.choices = {"layers"}, .unbuilt = {"resnet", "gpt2", "node_embedding"}, .selects_keys = true});
  }
  ModelOptions options;
  std::set<std::string> names{"input"};
  for (const Section& section : model.sections("layers", "the model's layers, in order")) {
    const Layer& layer = options.layers.emplace_back(read_layer(section, options.layers.size()));
    if (!is_plain_name(layer.name)) {
      section.reject("name", "must be made of letters, digits, dots, hyphens and underscores.");
    } else if (!names.insert(layer.name).second) {
      section.reject("name", "is " + quote(layer.name) + ", which is taken. Give the layer a name of its own.");
    }
  }
  options.init_from = model.optional_path("init_from", "a safetensors file with the weights to start from");
  return options;
}

}  // namespace lockstep
