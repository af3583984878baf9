#include "model/roles.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/name_patterns.hpp"

namespace lockstep {
namespace {

std::vector<bool> select(std::span<const Parameter> parameters, std::span<const std::string> globs,
                         const std::string& key) {
  check_globs("optimizer." + key, globs, parameters);
  std::vector<bool> selected;
  for (const Parameter& parameter : parameters) selected.push_back(selects(globs, parameter));
  return selected;
}

// Running statistics and their count stay together. They are frozen if a glob names one of them, or all of their
// layer's weights.
void freeze_statistics(std::span<const Parameter> parameters, size_t count, const std::vector<bool>& named,
                       std::vector<bool>& frozen) {
  std::vector<size_t> members{count};
  std::vector<size_t> weights;
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Parameter& parameter = parameters[index];
    if (parameter.role == Role::running_statistic && parameter.count == count) members.push_back(index);
    if (parameter.learnable && parameter.layer == parameters[count].layer) weights.push_back(index);
  }
  const auto is_named = [&](size_t index) { return named[index]; };
  const bool keeps =
      std::ranges::any_of(members, is_named) || (!weights.empty() && std::ranges::all_of(weights, is_named));
  for (const size_t member : members) frozen[member] = keeps;
}

void check_exemptions(std::span<const Parameter> parameters, std::span<const std::string> globs) {
  for (const std::string& glob : globs) {
    const auto can_train = [&](const Parameter& one) { return !one.is_base && matches(glob.substr(1), one); };
    if (!glob.starts_with('!') || std::ranges::any_of(parameters, can_train)) continue;
    refuse(
        "\"optimizer.freeze\" has {}, but LoRA freezes all that it matches\n  To train a layer whole, name it in "
        "\"model.lora.modules_to_save\".",
        quote(glob));
  }
}

}  // namespace

void settle_roles(std::span<Parameter> parameters, const TensorRules& rules) {
  std::vector<bool> named = select(parameters, rules.freeze, "freeze");
  check_exemptions(parameters, rules.freeze);
  for (size_t index = 0; index < parameters.size(); ++index) named[index] = named[index] || parameters[index].is_base;
  std::vector<bool> frozen = named;
  const std::vector<bool> exempt = select(parameters, rules.no_decay, "no_decay");
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].role == Role::batch_count) freeze_statistics(parameters, index, named, frozen);
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    Parameter& parameter = parameters[index];
    if (frozen[index]) parameter.role = Role::frozen;
    parameter.decays =
        parameter.role == Role::trained && !exempt[index] && (rules.decay_vectors || parameter.shape.size() > 1);
  }
  if (std::ranges::count(parameters, Role::trained, &Parameter::role) == 0) {
    refuse("\"optimizer.freeze\" leaves no tensor to train\n  A glob that starts with ! exempts what it matches.");
  }
}

}  // namespace lockstep
