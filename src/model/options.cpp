#include "lockstep/model/options.hpp"

#include "lockstep/core/extern_function.hpp"
#include "model/front_ends.hpp"

namespace lockstep {

std::vector<FrontEnd> presets() {
  using Preset = FrontEnd();
  return {
      LOCKSTEP_EXTERN(Preset, resnet_preset)(),
      LOCKSTEP_EXTERN(Preset, gpt2_preset)(),
      LOCKSTEP_EXTERN(Preset, node_embedding_preset)(),
  };
}

ModelOptions read_model_options(const Section& model, const std::filesystem::path& run_dir,
                                const std::vector<std::string>& input_names) {
  std::vector<FrontEnd> known = presets();
  known.insert(known.begin(), {layer_list_front_end(), exported_front_end()});
  ChoiceOption type{.help = "a list of layers, a model exported from PyTorch, or a preset",
                    .fallback = "layers",
                    .selects_keys = true};
  for (const FrontEnd& front_end : known) {
    for (const std::string& misnomer : front_end.misnomers) type.misnomers.emplace_back(misnomer, front_end.name);
  }
  const FrontEnd& chosen = model.choice("type", known, type);
  const std::optional<std::filesystem::path> init_from =
      model.optional_path("init_from", "the weights to start from: a safetensors file, or a Hugging Face folder");

  ModelOptions options = chosen.read(model, {.init_from = init_from, .run_dir = run_dir, .input_names = input_names});
  options.type = chosen.name;
  options.adapter = chosen.adapter;
  options.init_from = init_from;
  return options;
}

}  // namespace lockstep
