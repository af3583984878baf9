#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "model/layers/layers.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {

ModelOptions layers::model_of(std::vector<Layer> list) {
  ModelOptions options;
  std::set<std::string> earlier;
  for (const Layer& layer : list) {
    const bool reads_data = layer.inputs.empty() ? earlier.empty() : !earlier.contains(layer.inputs.front());
    if (layer.build.reads_ids && reads_data) {
      options.id_inputs.insert(layer.inputs.empty() ? default_input_name : layer.inputs.front());
    }
    earlier.insert(layer.name);
  }
  options.forward = [layers = std::move(list)](ModelBuilder& model) { return run_layers(model, layers); };
  return options;
}

std::vector<std::string> layers::compare_lists(const Json& ours, const Json& theirs) {
  // A shape shows these, or they act in training alone.
  static const std::set<std::string> free_keys{"in_features",    "out_features", "in_channels",  "out_channels",
                                               "num_embeddings", "num_features", "num_channels", "p",
                                               "momentum"};
  std::vector<std::string> remarks;
  for (const Json& layer : ours) {
    const auto twin = std::find_if(theirs.begin(), theirs.end(),
                                   [&](const Json& other) { return other.at("name") == layer.at("name"); });
    if (twin == theirs.end()) continue;
    for (const auto& entry : layer.items()) {
      const Json value = twin->value(entry.key(), entry.value());
      if (value == entry.value() || free_keys.contains(entry.key())) continue;
      remarks.push_back(overridden(entry.key() + " of layer " + layer.at("name").dump(), entry.value(), value));
    }
  }
  return remarks;
}

namespace {

ModelOptions read_layer_list(const Section& model, const ModelContext& context) {
  std::vector<Layer> list =
      layers::read_list(model.sections("layers", "the model's layers, in order"), context.input_names);
  std::optional<int64_t> outputs;
  for (const Layer& layer : list) outputs = layer.build.outputs ? layer.build.outputs : outputs;
  ModelOptions options = layers::model_of(std::move(list));
  options.outputs = outputs;
  return options;
}

std::vector<std::string> check_layer_list(const Json& model, const Json& config) {
  return layers::compare_lists(model.value("layers", Json::array()),
                               exported_section(config).value("layers", Json::array()));
}

// A list may spell any preset out, so it loads the files of all of them.
Adapter layer_list_adapter() {
  Adapter adapter{.check = check_layer_list};
  std::vector<std::function<bool(const LazyTensor&)>> ignorers;
  for (const FrontEnd& preset : presets()) {
    const Adapter& theirs = preset.adapter;
    std::ranges::copy(theirs.optional_prefixes, std::back_inserter(adapter.optional_prefixes));
    if (theirs.ignores_on_load) ignorers.push_back(theirs.ignores_on_load);
  }
  adapter.ignores_on_load = [ignorers](const LazyTensor& tensor) {
    return std::ranges::any_of(ignorers, [&](const auto& ignores) { return ignores(tensor); });
  };
  return adapter;
}

}  // namespace

FrontEnd layer_list_front_end() {
  return {.name = "layers", .misnomers = {"sequential"}, .read = read_layer_list, .adapter = layer_list_adapter()};
}

}  // namespace lockstep
