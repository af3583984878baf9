#include "lockstep/setup/initial_weights.hpp"

#include <algorithm>

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/lora_base.hpp"
#include "setup/pretrained/description.hpp"
#include "setup/pretrained/label_units.hpp"
#include "setup/pretrained/named_rows.hpp"

namespace lockstep {
namespace {

std::vector<std::string> other_names(const Parameter& parameter, const Adapter& adapter) {
  std::vector<std::string> names = parameter.aliases;
  for (const auto& [suffix, old] : adapter.old_suffixes) {
    if (parameter.name.ends_with(suffix)) names.push_back(parameter.name.substr(0, parameter.name.rfind(suffix)) + old);
  }
  return names;
}

/// A pretrained encoder has no classifier, and may have no pooler.
bool lacks_only_its_head(const InitReport& report) {
  return report.unused.empty() && std::ranges::all_of(report.missing, [](const std::string& name) {
           return name.find("classifier.") != std::string::npos || name.find(".pooler.") != std::string::npos;
         });
}

Notice load_pretrained(const RunSetup& setup, const std::filesystem::path& source, StateDict& weights) try {
  const ModelFiles files = read_model_files(source);
  const Adapter& adapter = setup.options.model.adapter;
  const std::vector<std::string> remarks =
      check_pretrained(adapter, setup.options.config->at("model"), Json::parse(files.config));
  const NamedRows names(setup, files);

  const StateDict drawn = setup.model.initial_weights(setup.options.seed);
  std::vector<Parameter> parameters = setup.model.parameters();
  std::erase_if(parameters, [](const Parameter& parameter) { return !parameter.persistent; });
  InitRules rules{
      .places = names.places(), .optional_prefixes = adapter.optional_prefixes, .ignores = adapter.ignores_on_load};
  for (const Parameter& parameter : parameters) {
    weights.push_back(*drawn.find(parameter.name));
    if (parameter.is_base) rules.stored_once.insert(parameter.name);
    if (parameter.layer == setup.model.head()) rules.head.push_back(parameter.name);
    if (setup.options.model.exported && parameter.is_constant()) rules.masks.push_back(parameter.name);
    rules.aliases[parameter.name] = other_names(parameter, adapter);
  }
  const std::optional<LoraOptions>& lora = setup.options.model.lora;
  if (lora) check_same_adapters(*lora, source);
  InitReport report = init_from(source, weights, rules);
  if (lora) check_lora_start(setup.options.model, parameters, source, weights, report);
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    if (parameter.is_built_in && !weights[index].has_values_of(*drawn.find(parameter.name))) {
      refuse(
          "\"model.init_from\" has another {} than the archive, whose causal mask is built into the model.\n  Load the "
          "weights in PyTorch, and export the model again.",
          parameter.name);
    }
  }

  Notice notice = describe(report, source);
  if (adapter.classifies_sequences) {
    rescale_inherited_head(setup, Json::parse(files.config), report, weights);
    notice.warning = !lacks_only_its_head(report);
  }
  notice.text += names.account(report);
  for (const std::string& remark : remarks) notice.text += "\n  " + remark;
  return notice;
} catch (const Json::exception& problem) {
  refuse_description(source, problem);
}

}  // namespace

StateDict make_initial_weights(World& world, const RunSetup& setup, const std::optional<std::filesystem::path>& file,
                               Listener* notices) {
  StateDict weights;
  on_leader(world, "initialising the weights", [&] {
    if (file) {
      const Notice notice = load_pretrained(setup, *file, weights);
      if (notices != nullptr) notices->publish(notice);
    } else {
      weights = setup.model.initial_weights(setup.options.seed);
    }
  });
  broadcast(world, weights);
  return weights;
}

}  // namespace lockstep
