#include <algorithm>
#include <array>
#include <iterator>

#include "lockstep/core/extern_function.hpp"
#include "lockstep/core/text.hpp"
#include "model/layers/layers.hpp"

namespace lockstep::layers {

/// The start of a row: the layer's name, and its reader `read_<layer>`, which any file of this folder may define.
#define LOCKSTEP_LAYER(layer) .name = #layer, .read = LOCKSTEP_EXTERN(ReadLayer, read_##layer)

constexpr auto layer_types = std::to_array<LayerType>({
    {LOCKSTEP_LAYER(linear), .has_tensors = true},
    {LOCKSTEP_LAYER(conv2d), .has_tensors = true, .mixes_tokens = true},
    {LOCKSTEP_LAYER(max_pool2d), .mixes_tokens = true},
    {LOCKSTEP_LAYER(avg_pool2d), .mixes_tokens = true},
    {LOCKSTEP_LAYER(global_avg_pool), .mixes_tokens = true},
    {LOCKSTEP_LAYER(upsample), .mixes_tokens = true},
    {LOCKSTEP_LAYER(flatten), .mixes_tokens = true},
    {LOCKSTEP_LAYER(dropout)},
    {LOCKSTEP_LAYER(batch_norm), .has_tensors = true, .mixes_tokens = true},
    {LOCKSTEP_LAYER(layer_norm), .has_tensors = true},
    {LOCKSTEP_LAYER(rms_norm), .has_tensors = true},
    {LOCKSTEP_LAYER(group_norm), .has_tensors = true, .mixes_tokens = true},
    {LOCKSTEP_LAYER(embedding), .has_tensors = true},
    {LOCKSTEP_LAYER(position_embedding), .has_tensors = true},
    {LOCKSTEP_LAYER(attention), .has_tensors = true},
    {LOCKSTEP_LAYER(add), .merges = true},
    {LOCKSTEP_LAYER(mul), .merges = true},
    {LOCKSTEP_LAYER(concat), .merges = true},
});

namespace {

std::vector<LayerType> all_layer_types() {
  std::vector<LayerType> types(layer_types.begin(), layer_types.end());
  std::ranges::copy(activation_types(), std::back_inserter(types));
  return types;
}

Layer read_layer(const Section& section, size_t index) {
  static const std::vector<LayerType> types = all_layer_types();
  const LayerType& type = section.choice("type", types,
                                         {.help = "the kind of layer",
                                          .misnomers = {{"batch_norm1d", "batch_norm"},
                                                        {"batch_norm2d", "batch_norm"},
                                                        {"adaptive_avg_pool2d", "global_avg_pool"},
                                                        {"multihead_attention", "attention"},
                                                        {"cat", "concat"},
                                                        {"multiply", "mul"},
                                                        {"interpolate", "upsample"},
                                                        {"dense", "linear"}},
                                          .selects_keys = true});
  Layer layer{
      .name = section.text("name", std::to_string(index), "what its tensors' names start with"),
      .type = std::string(type.name),
      .key = section.name(),
      .inputs = section.texts(
          "inputs",
          "the layers that it reads, if not the one before; the data is input, or has the names of its own inputs")};
  if (type.has_tensors) layer.tied_to = section.optional_text("tied_to", "an earlier layer, whose weights it shares");
  layer.build = type.read(section);
  layer.mixes_tokens = type.mixes_tokens;

  if (type.merges && layer.inputs.size() < 2) {
    section.reject("inputs", "must name the two or more layers to be joined. The data is \"input\".");
  } else if (!type.merges && layer.inputs.size() > 1) {
    section.reject("inputs", fmt::format("names {} layers, but {} reads one. Join them with add, mul or concat first.",
                                         layer.inputs.size(), layer.type));
  }
  return layer;
}

}  // namespace

std::vector<Layer> read_list(std::span<const Section> sections, std::span<const std::string> input_names) {
  std::vector<Layer> layers;
  for (const Section& section : sections) layers.push_back(read_layer(section, layers.size()));
  check_wiring(sections, layers, input_names);
  return layers;
}

std::optional<int64_t> read_width(const Section& layer, const std::string& key, std::string_view help) {
  const NumberOption<int64_t> option{.help = help, .min = 1, .max = max_size};
  return layer.has("tied_to") ? layer.optional_integer(key, option) : layer.integer(key, option);
}

StatedSize StatedSize::read(const Section& layer, const std::string& key) {
  return {key, layer.optional_integer(key, {.help = "inferred from the input, and checked if given", .min = 1})};
}

void StatedSize::check(int64_t actual, const Shape& input) const {
  if (!value || *value == actual) return;
  refuse("has {0} {1}, but gets {2}\n  Leave {0} out: it is inferred.", key, *value, to_batch_string(input));
}

}  // namespace lockstep::layers
