#include "model/lora/modules.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/name_patterns.hpp"

namespace lockstep {
namespace lora {
namespace {

bool any_matches(std::span<const ModulePattern> patterns, const std::string& module) {
  return std::ranges::any_of(patterns, [&](const ModulePattern& pattern) { return pattern.matches(module); });
}

bool is_saved(const LoraOptions& lora, const std::string& module) { return saved_as(lora, module).has_value(); }

/// With one example for those that differ in an index.
std::string list_modules(std::span<const std::string> modules) {
  std::set<std::string> kinds;
  std::vector<std::string> names;
  for (const std::string& module : modules) {
    if (kinds.insert(with_any_index(module)).second) names.push_back(quote(module));
  }
  return names.empty() ? "none" : join_words(names);
}

void check_targets(const LoraOptions& lora, std::span<const Parameter> parameters, std::vector<std::string> linear) {
  std::set<std::string> adapted;
  for (const AdaptedLayer& layer : adapted_layers(parameters)) {
    adapted.insert(layer.module);
    // A merged export unties a language model's head. No other tie can be undone in a config.json.
    if (layer.base->aliases.empty() || (layer.module == language_head && layer.weight != layer.base->name)) continue;
    refuse("\"model.lora\" adapts {}, whose weight is tied to another layer's\n  Leave it out of \"target_modules\".",
           quote(layer.module));
  }
  for (const Parameter& parameter : parameters) {
    const std::string module = module_of(parameter.name);
    if (is_adapter_tensor(parameter.name) || adapted.contains(module) || is_saved(lora, module)) continue;
    if (!any_matches(lora.target_modules, module)) continue;
    refuse(
        "\"model.lora.target_modules\" matches {}, but only linear layers can have adapters\n  Leave it out. To train "
        "it whole, name it in \"model.lora.modules_to_save\".",
        quote(module));
  }
  std::erase_if(linear, [&](const std::string& module) { return is_saved(lora, module); });
  for (const ModulePattern& pattern : lora.target_modules) {
    if (std::ranges::any_of(adapted, pattern.matches)) continue;
    refuse(
        "\"model.lora.target_modules\" has {}, which matches no layer that can have an adapter\n  Those are {}.\n  An "
        "entry of a list matches the end of a name. A text that is in no list is a regex for the whole name.",
        quote(pattern.text), list_modules(linear));
  }
  if (adapted.empty())
    refuse("\"model.lora\" finds no linear layer to adapt\n  Remove it, and use \"optimizer.freeze\".");
}

void check_modules_to_save(const LoraOptions& lora, std::span<const Parameter> parameters) {
  for (const Parameter& parameter : parameters) {
    if (is_adapter_tensor(parameter.name)) continue;
    std::map<bool, std::string> by_saved;
    for (const std::string& name : names_of(parameter)) by_saved[is_saved(lora, module_of(name))] = module_of(name);
    if (by_saved.size() < 2) continue;
    refuse("\"model.lora.modules_to_save\" has {} but not {}, which is tied to it\n  Name both, or neither.",
           quote(by_saved[true]), quote(by_saved[false]));
  }
  const std::vector<std::string> modules = modules_with_weights(parameters);
  for (const ModulePattern& pattern : lora.modules_to_save) {
    if (std::ranges::any_of(modules, [&](const std::string& module) { return lies_in(module, pattern); })) continue;
    refuse("\"model.lora.modules_to_save\" has {}, which matches no module\n  Those with weights are {}.",
           quote(pattern.text), list_modules(modules));
  }
}

}  // namespace

std::string module_of(const std::string& tensor) {
  // PyTorch's attention has an `in_proj_weight` in place of a module.
  const size_t prefix = tensor.rfind(".in_proj_");
  return tensor.substr(0, prefix != std::string::npos ? tensor.rfind('_') : tensor.rfind('.'));
}

bool lies_in(const std::string& module, const ModulePattern& pattern) {
  const size_t dot = module.rfind('.');
  return pattern.matches(module) || (dot != std::string::npos && lies_in(module.substr(0, dot), pattern));
}

std::vector<std::string> names_of(const Parameter& parameter) {
  std::vector<std::string> names{parameter.name};
  names.insert(names.end(), parameter.aliases.begin(), parameter.aliases.end());
  return names;
}

std::vector<std::string> modules_with_weights(std::span<const Parameter> parameters) {
  std::vector<std::string> modules;
  for (const Parameter& parameter : parameters) {
    if (is_adapter_tensor(parameter.name)) continue;
    for (const std::string& name : names_of(parameter)) {
      if (std::ranges::count(modules, module_of(name)) == 0) modules.push_back(module_of(name));
    }
  }
  return modules;
}

std::optional<std::string> saved_as(const LoraOptions& lora, const std::string& module) {
  for (const ModulePattern& pattern : lora.modules_to_save) {
    if (lies_in(module, pattern)) return pattern.text;
  }
  const std::string outermost = module.substr(0, module.find('.'));
  const bool is_head = lora.trains_classifier && is_classifier_head(outermost);
  return is_head ? std::optional(outermost) : std::nullopt;
}

bool adapts(const LoraOptions& lora, const std::string& module, bool is_tied) {
  if (is_saved(lora, module)) return false;
  return lora.target_modules.empty() ? !is_tied && module != language_head : any_matches(lora.target_modules, module);
}

void mark_base(const LoraOptions& lora, std::span<Parameter> parameters, const std::vector<std::string>& linear) {
  check_modules_to_save(lora, parameters);
  check_targets(lora, parameters, linear);
  for (Parameter& parameter : parameters) {
    parameter.is_base = !is_adapter_tensor(parameter.name) && !is_saved(lora, module_of(parameter.name));
  }
}

}  // namespace lora

bool is_adapter_tensor(const std::string& name) { return name.ends_with(lora::a_name) || name.ends_with(lora::b_name); }

bool is_classifier_head(const std::string& module) {
  return module == "pre_classifier" || module == "classifier" || module == "score";
}

int64_t count_trained(std::span<const Parameter> parameters) {
  int64_t count = 0;
  for (const Parameter& one : parameters) count += one.role == Role::trained ? element_count(one.shape) : 0;
  return count;
}

std::vector<AdaptedLayer> adapted_layers(std::span<const Parameter> parameters) {
  std::map<std::string, const Parameter*> by_name;
  for (const Parameter& parameter : parameters) {
    for (const std::string& name : lora::names_of(parameter)) by_name[name] = &parameter;
  }
  std::vector<AdaptedLayer> layers;
  for (const Parameter& parameter : parameters) {
    if (!parameter.name.ends_with(lora::a_name)) continue;
    const std::string prefix = parameter.name.substr(0, parameter.name.size() - lora::a_name.size());
    const auto base = by_name.find(prefix + "weight");
    if (base == by_name.end())
      refuse("\"model.lora\" needs the name {} for an adapter\n  Rename that layer.", quote(parameter.name));
    layers.push_back({.module = lora::module_of(base->first),
                      .weight = base->first,
                      .base = base->second,
                      .lora_a = parameter.name,
                      .lora_b = prefix + std::string(lora::b_name)});
  }
  return layers;
}

}  // namespace lockstep
