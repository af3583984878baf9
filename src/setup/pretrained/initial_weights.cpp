#include "lockstep/setup/initial_weights.hpp"

#include <algorithm>

#include "lockstep/checkpoint/init_from.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "setup/pretrained/description.hpp"
#include "setup/pretrained/named_rows.hpp"

namespace lockstep {
namespace {

Notice load_pretrained(const RunSetup& setup, const std::filesystem::path& source,
                       std::vector<HostTensor>& weights) try {
  const ModelFiles files = read_model_files(source);
  const Adapter& adapter = setup.options.model.adapter;
  const std::vector<std::string> remarks =
      check_pretrained(adapter, setup.options.config->at("model"), Json::parse(files.config));
  const NamedRows names(setup, files);

  // Drawing values for all of them first would take longer than the loading.
  std::vector<Parameter> parameters = setup.model.parameters();
  std::erase_if(parameters, [](const Parameter& parameter) { return !parameter.persistent; });
  InitRules rules{
      .places = names.places(), .optional_prefixes = adapter.optional_prefixes, .ignores = adapter.ignores_on_load};
  for (const Parameter& parameter : parameters) {
    weights.push_back(rules.places.contains(parameter.name)
                          ? setup.options.model.initial_value(parameter, setup.options.seed)
                          : HostTensor::zeros(parameter.name, parameter.stored_type()));
    if (parameter.layer == setup.model.head()) rules.head.push_back(parameter.name);
    if (setup.options.model.exported && parameter.is_constant()) rules.masks.push_back(parameter.name);
    if (!parameter.aliases.empty()) rules.aliases[parameter.name] = parameter.aliases;
  }
  const InitReport report = init_from(source, weights, rules);
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (std::ranges::count(report.loaded, parameters[index].name) > 0) continue;
    weights[index] = setup.options.model.initial_value(parameters[index], setup.options.seed);
  }

  Notice notice = describe(report, source);
  notice.text += names.account(report);
  for (const std::string& remark : remarks) notice.text += "\n  " + remark;
  return notice;
} catch (const Json::exception& problem) {
  refuse_description(source, problem);
}

}  // namespace

std::vector<HostTensor> make_initial_weights(World& world, const RunSetup& setup,
                                             const std::optional<std::filesystem::path>& file, Listener* notices) {
  std::vector<HostTensor> weights;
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
