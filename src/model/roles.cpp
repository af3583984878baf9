#include "model/roles.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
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

// A batch norm's tensors are its weight, its bias, two statistics and their count. The last three stay together: they
// are frozen if a glob names one of them, or both of the first two.
void settle_batch_norm(std::span<Parameter> parameters, size_t count, std::vector<bool>& frozen) {
  const size_t weight = count - 4;
  const size_t mean = count - 2;
  const bool keeps = (frozen[weight] && frozen[weight + 1]) || frozen[mean] || frozen[mean + 1] || frozen[count];
  for (size_t index = mean; index <= count; ++index) {
    frozen[index] = keeps;
    parameters[index].count = count;
    parameters[index].learnable = false;
  }
}

}  // namespace

void settle_roles(std::span<Parameter> parameters, const TensorRules& rules) {
  std::vector<bool> frozen = select(parameters, rules.freeze, "freeze");
  const std::vector<bool> exempt = select(parameters, rules.no_decay, "no_decay");
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].role == Role::batch_count) settle_batch_norm(parameters, index, frozen);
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
