#include <algorithm>
#include <iterator>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/name_patterns.hpp"
#include "lockstep/optimizer/options.hpp"

namespace lockstep {
namespace {

template <typename Predicate>
std::vector<Parameter> parameters_where(std::span<const Parameter> parameters, Predicate holds) {
  std::vector<Parameter> chosen;
  std::ranges::copy_if(parameters, std::back_inserter(chosen), holds);
  return chosen;
}

bool is_matrix(const Parameter& parameter) { return parameter.shape.size() == 2; }

void check_params(const OptimizerOptions& options, const ParameterGroup& group, std::span<const Parameter> learnable) {
  const std::string key = group.key + ".params";
  check_globs(key, group.params, learnable);
  const std::vector<Parameter> left =
      parameters_where(learnable, [&](const Parameter& parameter) { return &options.group_of(parameter) >= &group; });
  for (const std::string& glob : group.params) {
    const auto is_match = [&](const Parameter& parameter) { return matches(glob, parameter); };
    if (glob.starts_with('!') || std::ranges::any_of(left, is_match)) continue;
    const Parameter& taken = *std::ranges::find_if(learnable, is_match);
    refuse(
        "{} has {}, which matches only tensors that earlier groups take: {} is in {}\n  The first match wins, so put "
        "this group first. {}",
        quote(key), quote(glob), quote(taken.name), quote(options.group_of(taken).key),
        left.empty() ? "No tensor is left for it." : "Left for it are " + summarise_names(left) + ".");
  }
  if (std::ranges::none_of(left, [&](const Parameter& parameter) { return selects(group.params, parameter); })) {
    refuse("{} exempts every tensor that it matches\n  The last glob that matches a name decides.", quote(key));
  }
}

// As few globs as are easily found that match all of `wanted`, and no matrix.
std::vector<std::string> globs_for(std::span<const Parameter> wanted, std::span<const Parameter> all) {
  std::vector<std::string> globs;
  for (const Parameter& parameter : wanted) {
    if (selects(globs, parameter)) continue;
    const std::string& name = parameter.name;
    for (const std::string& glob : {"*." + name.substr(name.rfind('.') + 1), with_any_index(name), name}) {
      const auto is_caught = [&](const Parameter& other) { return is_matrix(other) && matches(glob, other); };
      if (!matches(glob, parameter) || std::ranges::any_of(all, is_caught)) continue;
      globs.push_back(glob);
      break;
    }
  }
  return globs;
}

void check_matrices(const OptimizerOptions& options, const ParameterGroup& group, std::span<const Parameter> all) {
  const std::vector<Parameter> others = parameters_where(all, [&](const Parameter& parameter) {
    return parameter.role == Role::trained && !is_matrix(parameter) && &options.group_of(parameter) == &group;
  });
  if (others.empty()) return;
  std::string globs;
  for (const std::string& glob : globs_for(others, all)) globs += (globs.empty() ? "" : ", ") + quote(glob);
  refuse(
      "{} is {}, which updates only matrices, but it takes {}, which is {}\n  Put this group first in "
      "\"optimizer.groups\": {{\"params\": [{}], \"type\": \"adamw\"}}",
      quote(group.key), group.type, quote(others.front().name), to_string(others.front().shape), globs);
}

}  // namespace

double OptimizerOptions::lr() const {
  return groups.back().lr > 0 ? groups.back().lr : std::ranges::max_element(groups, {}, &ParameterGroup::lr)->lr;
}

// Where all rates are 0, find-lr and schedule.min_lr may still set one.
double OptimizerOptions::lr_scale(const ParameterGroup& group) const { return lr() > 0 ? group.lr / lr() : 1; }

const ParameterGroup& OptimizerOptions::group_of(const Parameter& parameter) const {
  return *std::find_if(groups.begin(), groups.end() - 1,
                       [&](const ParameterGroup& group) { return selects(group.params, parameter); });
}

void check_groups(const OptimizerOptions& options, std::span<const Parameter> parameters) {
  // Frozen tensors count as matches, so that freezing more of a model leaves its groups valid.
  const std::vector<Parameter> learnable = parameters_where(parameters, &Parameter::learnable);
  for (const ParameterGroup& group : options.groups) {
    if (!group.params.empty()) check_params(options, group, learnable);
    if (group.optimizer.unit == UpdateUnit::matrix) check_matrices(options, group, learnable);
  }
}

}  // namespace lockstep
