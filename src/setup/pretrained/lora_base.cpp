#include "lockstep/setup/lora_base.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

/// PEFT saves the embeddings along with an adapter if they may have changed.
void check_frozen_copies(const PeftFolder& folder, const ModelOptions& model, std::span<const Parameter> parameters,
                         const StateDict& weights) {
  std::set<std::string> copies;
  for (const LazyTensor& tensor : open_safetensors(folder.weights(), ExitCode::bad_input)) {
    copies.insert(PeftFolder::name_in_model(tensor.name));
  }
  const auto is_copy = [&](const std::string& name) { return copies.contains(name); };
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_base || !(is_copy(parameter.name) || std::ranges::any_of(parameter.aliases, is_copy))) continue;
    if (has_same_weight(folder.base(), *weights.find(parameter.name), parameter, model.adapter)) continue;
    refuse(
        "\"model.init_from\" has another {} than its base model, and an exported adapter would lose that.\n  Name its "
        "layer in \"model.lora.modules_to_save\".",
        quote(parameter.name));
  }
}

}  // namespace

void check_same_adapters(const LoraOptions& lora, const std::filesystem::path& source) {
  const Json theirs = lora_of(source);
  if (theirs.is_null()) return;
  const Json ours{{"r", lora.r}, {"alpha", lora.alpha}, {"use_rslora", lora.use_rslora}};
  for (const auto& entry : ours.items()) {
    if (theirs.at(entry.key()) == entry.value()) continue;
    refuse(
        "\"model.lora.{}\" is {}, but the adapter in \"model.init_from\" has {}, and must keep its scale.\n  Leave it "
        "out. For a new adapter, start from a merged export.",
        entry.key(), entry.value().dump(), theirs.at(entry.key()).dump());
  }
  for (const std::string& name : theirs.value("modules_to_save", std::vector<std::string>())) {
    const bool is_classifier = lora.trains_classifier && is_classifier_head(name);
    if (is_classifier || std::ranges::count(lora.modules_to_save, name, &ModulePattern::text) > 0) continue;
    refuse("\"model.lora.modules_to_save\" lacks {}, which the adapter in \"model.init_from\" has trained.\n  Add it.",
           quote(name));
  }
}

void check_lora_start(const ModelOptions& model, std::span<const Parameter> parameters,
                      const std::filesystem::path& source, const StateDict& weights, InitReport& report) {
  const std::set<std::string> loaded(report.loaded.begin(), report.loaded.end());
  std::vector<std::string> random;
  for (const Parameter& parameter : parameters) {
    if (parameter.is_base && !loaded.contains(parameter.name)) random.push_back(parameter.name);
  }
  if (!random.empty()) {
    refuse(
        "\"model.init_from\" has nothing that fits {}, which LoRA would freeze at random values.\n  If the file "
        "should have that, fetch or save it again. To train a new layer whole, name it in "
        "\"model.lora.modules_to_save\", as in [{}].",
        list_names(random), quote(random.front().substr(0, random.front().rfind('.'))));
  }

  std::vector<std::string> dropped;
  std::ranges::copy_if(report.unused, std::back_inserter(dropped), is_adapter_tensor);
  if (!dropped.empty()) {
    refuse(
        "\"model.init_from\" has adapters that the model would go without: {}.\n  Leave \"model.lora.target_modules\" "
        "out, or add their layers to it.",
        list_names(dropped));
  }
  std::erase_if(report.missing, is_adapter_tensor);
  if (const std::optional<PeftFolder> folder = PeftFolder::find(source))
    check_frozen_copies(*folder, model, parameters, weights);
}

bool has_same_weight(const std::filesystem::path& base, const LazyTensor& weight, const Parameter& parameter,
                     const Adapter& adapter) try {
  StateDict theirs{weight};
  init_from(base, theirs,
            {.aliases = {{parameter.name, parameter.aliases}}, .optional_prefixes = adapter.optional_prefixes});
  return theirs.front().has_values_of(weight);
} catch (const Error&) {
  return false;
}

}  // namespace lockstep
