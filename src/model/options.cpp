#include "lockstep/model/options.hpp"

#include <algorithm>

#include "lockstep/core/extern_function.hpp"
#include "lockstep/core/text.hpp"
#include "model/front_ends.hpp"
#include "model/init_from_option.hpp"
#include "model/lora/options.hpp"
#include "model/presets/pretrained_config.hpp"

namespace lockstep {
namespace {

/// The default of `model.type`: that of the pretrained model, unless the config lists layers of its own.
std::string default_type(const Section& model, const ModelContext& context) {
  if (!context.init_from || model.has("type") || model.has("layers")) return "layers";
  const std::string type = model_type_in(read_pretrained_config(context));
  std::vector<std::string> names;
  for (const FrontEnd& preset : presets()) names.emplace_back(preset.name);
  if (type == "layers" || type == "exported" || std::ranges::count(names, type) > 0) return type;
  if (std::error_code unknown;
      type.empty() && std::filesystem::is_directory(*context.init_from / "checkpoints", unknown)) {
    refuse(
        "\"model.init_from\" names {}, which is a run folder.\n  Name one of the folders in its checkpoints/, or an "
        "export.",
        quote(context.init_from->string()));
  }
  if (type.empty()) {
    refuse(
        "\"model.init_from\" names {}, which is not there or has no config.json that gives the model's type.\n  "
        "Correct "
        "it, or give \"model.type\" or \"model.layers\".",
        quote(context.init_from->string()));
  }
  refuse(
      "\"model.init_from\" holds a model of the type {}, which is not supported.\n  The presets are {}. Any other "
      "model "
      "can be exported from PyTorch, with lockstep.save_model.",
      quote(type), join_words(names));
}

}  // namespace

std::vector<FrontEnd> presets() {
  using Preset = FrontEnd();
  return {
      LOCKSTEP_EXTERN(Preset, resnet_preset)(),  LOCKSTEP_EXTERN(Preset, gpt2_preset)(),
      LOCKSTEP_EXTERN(Preset, llama_preset)(),   LOCKSTEP_EXTERN(Preset, mistral_preset)(),
      LOCKSTEP_EXTERN(Preset, qwen2_preset)(),   LOCKSTEP_EXTERN(Preset, qwen3_preset)(),
      LOCKSTEP_EXTERN(Preset, bert_preset)(),    LOCKSTEP_EXTERN(Preset, distilbert_preset)(),
      LOCKSTEP_EXTERN(Preset, roberta_preset)(), LOCKSTEP_EXTERN(Preset, node_embedding_preset)(),
  };
}

ModelOptions read_model_options(const Section& model, const std::filesystem::path& run_dir,
                                const std::vector<std::string>& input_names, bool fresh) {
  const ModelContext context{
      .init_from = read_init_from(model, run_dir, fresh), .run_dir = run_dir, .input_names = input_names};
  std::vector<FrontEnd> known = presets();
  known.insert(known.begin(), {layer_list_front_end(), exported_front_end()});
  ChoiceOption type{
      .help = "a list of layers, a model exported from PyTorch, or a preset; init_from's, if it has a config",
      .fallback = default_type(model, context),
      .selects_keys = true};
  for (const FrontEnd& front_end : known) {
    for (const std::string& misnomer : front_end.misnomers) type.misnomers.emplace_back(misnomer, front_end.name);
  }
  const FrontEnd& chosen = model.choice("type", known, type);

  ModelOptions options = chosen.read(model, context);
  options.type = chosen.name;
  options.adapter = chosen.adapter;
  options.init_from = context.init_from;
  add_lora(options, model, context);
  return options;
}

}  // namespace lockstep
