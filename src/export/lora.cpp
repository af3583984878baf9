#include "export/lora.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

#include "export/export_config.hpp"
#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/setup/lora_base.hpp"

namespace lockstep {
namespace {

/// `matrix` += scale · left · right
void add_product(HostTensor& matrix, const HostTensor& left, const HostTensor& right, double scale) {
  const auto rank = static_cast<size_t>(right.type.shape[0]);
  const auto columns = static_cast<size_t>(right.type.shape[1]);
  std::vector<float> update(columns);
  for (size_t row = 0; row * columns < matrix.values<float>().size(); ++row) {
    std::ranges::fill(update, 0.0F);
    for (size_t k = 0; k < rank; ++k) {
      const auto factor = static_cast<float>(scale * left.values<float>()[(row * rank) + k]);
      const float* from = &right.values<float>()[k * columns];
      for (size_t column = 0; column < columns; ++column) update[column] += factor * from[column];
    }
    float* to = &matrix.values<float>()[row * columns];
    for (size_t column = 0; column < columns; ++column) to[column] += update[column];
  }
}

LazyTensor merged_weight(const AdaptedLayer& layer, const StateDict& weights, double scale) {
  const LazyTensor& base = *weights.find(layer.base->name);
  return LazyTensor::computed(layer.weight, base.type,
                              [layer, scale, base, a = *weights.find(layer.lora_a), b = *weights.find(layer.lora_b)] {
                                HostTensor weight = from_stored(*layer.base, base.load());
                                add_product(weight, b.load(), a.load(), scale);
                                weight.name = layer.weight;
                                return to_stored(*layer.base, std::move(weight));
                              });
}

}  // namespace

StateDict with_adapters_merged(const Model& model, const LoraOptions& lora, const StateDict& weights) {
  StateDict merged = weights;
  std::erase_if(merged, [](const LazyTensor& tensor) { return is_adapter_tensor(tensor.name); });
  for (const AdaptedLayer& layer : adapted_layers(model.parameters())) {
    const auto place = std::ranges::find(merged, layer.weight, &LazyTensor::name);
    // A head that was tied gets a weight of its own.
    (place != merged.end() ? *place : merged.emplace_back()) = merged_weight(layer, weights, lora.scale());
  }
  return merged;
}

void describe_merged(const Model& model, Json& config) {
  Json& section = config.at("lockstep").at("model");
  for (const AdaptedLayer& layer : adapted_layers(model.parameters())) {
    if (layer.weight == layer.base->name) continue;
    if (section.contains("tie_word_embeddings")) config["tie_word_embeddings"] = section["tie_word_embeddings"] = false;
    if (!section.contains("layers")) continue;
    for (Json& listed : section.at("layers")) {
      if (listed.at("name") != layer.module) continue;
      listed.erase("tied_to");
      listed["out_features"] = layer.base->shape.front();
    }
  }
}

StateDict adapter_weights(const Model& model, const StateDict& weights) {
  StateDict adapter;
  for (const Parameter& parameter : model.parameters()) {
    const LazyTensor* tensor = weights.find(parameter.name);
    if (parameter.is_base || tensor == nullptr) continue;
    std::vector<std::string> names = parameter.aliases;
    names.insert(names.begin(), parameter.name);
    for (const std::string& name : names) {
      adapter.push_back(*tensor);
      adapter.back().name = PeftFolder::name_in_file(name);
    }
  }
  return adapter;
}

Json task_type_of(const Adapter& adapter, const Json& config) {
  if (!config.contains("model_type")) return {};
  return adapter.classifies_sequences ? "SEQ_CLS" : "CAUSAL_LM";
}

std::string base_caveat(const SavedRun& saved, const LoraOptions& lora) {
  const std::filesystem::path base = lora.base_model_name_or_path;
  if (!base.is_absolute()) return "";  // A hub name.
  const AdaptedLayer last = adapted_layers(saved.model.parameters()).back();
  const Adapter& adapter = saved.options.model.adapter;
  std::error_code unknown;
  const char* problem = nullptr;
  if (!std::filesystem::exists(base, unknown)) {
    problem = "is not there";
  } else if (!has_same_weight(base, *saved.weights.find(last.base->name), *last.base, adapter)) {
    problem = "has other weights than the adapter was trained on";
  } else if (adapter.library_config != nullptr && !std::filesystem::exists(base / "config.json", unknown)) {
    problem = "is no folder that transformers loads";
  }
  if (problem == nullptr) return "";
  return fmt::format(
      "\n  Its base model, {}, {}. Correct \"base_model_name_or_path\" in {}, or export without --adapter.",
      base.string(), problem, PeftFolder::config_name);
}

std::string overridden_keys_caveat(const SavedRun& saved) {
  std::string lines;
  for (const std::string& remark :
       check_pretrained(saved.options.model.adapter, saved.options.config->at("model"), original_config(saved))) {
    lines += "\n    " + remark;
  }
  if (lines.empty()) return "";
  return "\n  An adapter does not hold these choices. Make them again as you load its base, or export without "
         "--adapter." +
         lines;
}

}  // namespace lockstep
