#include "lockstep/setup/initial_weights.hpp"

#include <algorithm>

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "setup/pretrained/description.hpp"
#include "setup/pretrained/named_rows.hpp"

namespace lockstep {
namespace {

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
    if (!parameter.aliases.empty()) rules.aliases[parameter.name] = parameter.aliases;
  }
  const InitReport report = init_from(source, weights, rules);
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
