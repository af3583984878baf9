#include "model/losses.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/name_patterns.hpp"
#include "model/structure.hpp"

namespace lockstep {
namespace {

const LossRule& rule_for(const Parameter& parameter, std::span<const LossRule> rules) {
  return *std::find_if(rules.begin(), rules.end() - 1,
                       [&](const LossRule& rule) { return selects(rule.params, parameter); });
}

void check_name(const LossRule& rule, const ModelGraph& model, const LossOptions& loss) {
  const std::string key = quote(rule.key + ".loss");
  if (loss.type != "model" || model.outputs.empty()) {
    refuse(
        "{} names one of the model's own losses, but the loss is {}\n  Remove it, or use an exported model that "
        "returns its losses, with \"loss\": {{\"type\": \"model\"}}.",
        key, loss.type);
  }
  std::vector<std::string> names;
  for (const NamedValue& output : model.outputs) {
    if (output.name == rule.loss) return;
    names.push_back(quote(output.name));
  }
  refuse("{} is {}, but the model returns {}\n  Name a key of its dict, or a position in its tuple.", key,
         quote(rule.loss), join_words(names));
}

}  // namespace

std::vector<std::string> assign_losses(std::span<Parameter> parameters, std::span<const LossRule> rules,
                                       const ModelGraph& model, const LossOptions& loss) {
  if (rules.empty()) return {""};
  for (const LossRule& rule : rules) {
    if (!rule.loss.empty()) check_name(rule, model, loss);
  }
  const std::string usual = usual_loss(model.graph, model.outputs).name;
  const auto name_for = [&](const Parameter& parameter) {
    const std::string& name = rule_for(parameter, rules).loss;
    return name.empty() ? usual : name;
  };
  std::vector<std::string> names;
  for (const NamedValue& output : model.outputs) {
    const auto descends = [&](const Parameter& one) {
      return one.role == Role::trained && name_for(one) == output.name;
    };
    if (std::ranges::any_of(parameters, descends))
      names.insert(output.name == usual ? names.begin() : names.end(), output.name);
  }
  for (Parameter& parameter : parameters) {
    if (parameter.role == Role::trained) parameter.loss = std::ranges::find(names, name_for(parameter)) - names.begin();
  }
  return names.empty() ? std::vector{usual} : names;
}

void check_losses_reach_groups(std::span<const Parameter> parameters, const std::vector<bool>& reached,
                               std::span<const LossRule> rules, const ModelGraph& model) {
  for (const LossRule& rule : rules) {
    std::vector<size_t> members;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].role == Role::trained && &rule_for(parameters[index], rules) == &rule)
        members.push_back(index);
    }
    if (members.empty() || std::ranges::any_of(members, [&](size_t index) { return reached[index]; })) continue;

    std::vector<std::string> others;
    for (const NamedValue& output : model.outputs) {
      if (element_count(model.graph.shape(output.value)) != 1) continue;
      const std::vector<bool> by_output = reached_by_gradients(model.graph, std::span(&output.value, 1));
      if (std::ranges::any_of(members, [&](size_t index) { return by_output[model.parameters[index]]; }))
        others.push_back(quote(output.name));
    }
    if (others.empty() && rule.loss.empty()) continue;  // They are merely unused.
    refuse("{} descends the loss {}, which sends no gradient to any of its tensors, such as {}\n  {}", quote(rule.key),
           quote(rule.loss.empty() ? usual_loss(model.graph, model.outputs).name : rule.loss),
           quote(parameters[members.front()].name),
           others.empty() ? "Look for a detach() or a no_grad() on the way, or freeze them."
                          : fmt::format("Set {} to {}.", quote(rule.key + ".loss"), join_words(others, "or")));
  }
}

}  // namespace lockstep
