#include "lockstep/optimizer/options.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "lockstep/device/kernel_table.hpp"

namespace lockstep {
namespace {

/// Reads all of an optimizer's options but `lr`.
using ReadOptimizer = Optimizer(const Section&);

struct OptimizerType {
  std::string_view name;
  ReadOptimizer* read;
};

}  // namespace

constexpr std::array optimizer_types{
    OptimizerType{"sgd", LOCKSTEP_EXTERN(ReadOptimizer, read_sgd)},
    OptimizerType{"adam", LOCKSTEP_EXTERN(ReadOptimizer, read_adam)},
    OptimizerType{"adamw", LOCKSTEP_EXTERN(ReadOptimizer, read_adamw)},
    OptimizerType{"muon", LOCKSTEP_EXTERN(ReadOptimizer, read_muon)},
};

namespace {

ParameterGroup read_type_and_options(const Section& section, const ChoiceOption& type_option) {
  const OptimizerType& type = section.choice("type", optimizer_types, type_option);
  return {.key = section.name(),
          .type = std::string(type.name),
          .lr = section.number("lr", {.help = "the full learning rate", .fallback = 1e-3, .min = 0}),
          .optimizer = type.read(section)};
}

// A position in a tuple may be written as a number.
std::optional<std::string> read_loss_name(const Section& section) {
  constexpr std::string_view help =
      "which of an exported model's own losses it descends: a key, or a position in a tuple";
  if (!section.has("loss") || section.has_text("loss")) return section.optional_text("loss", help);
  return std::to_string(section.integer("loss", {.help = help, .min = 0}));
}

std::optional<int64_t> read_every(const Section& section) {
  return section.optional_integer("every",
                                  {.help = "it updates only at the steps that are multiples of this", .min = 1});
}

ParameterGroup read_group(const Section& section, const Section& outer, const ParameterGroup& outer_group) {
  const std::vector<std::string> params = section.texts("params", "globs over the names of its tensors; !glob exempts");
  if (params.empty()) section.reject("params", "must have at least one glob over tensors' names, such as \"*.bias\".");
  for (const char* key : {"freeze", "no_decay", "decay_vectors", "ema_decay"}) {
    section.forbid(key, "holds for all groups. Move it to \"optimizer\".");
  }

  // They are no options of a type, so a group with a type of its own follows the outer ones too.
  const std::string loss = read_loss_name(section).value_or(outer_group.loss);
  const int64_t every = read_every(section).value_or(outer_group.every);
  const bool inherits = !section.has("type");
  const bool inherits_lr = inherits && !section.has("lr");
  if (inherits) section.inherit_from(outer);
  ParameterGroup group = read_type_and_options(
      section, {.help = "with it, keys that are not given have the defaults below; without it, the outer values",
                .fallback = outer_group.type,
                .selects_keys = true});
  group.params = params;
  group.loss = loss;
  group.every = every;
  group.inherits_lr = inherits_lr;
  return group;
}

}  // namespace

OptimizerOptions read_optimizer_options(const Section& optimizer) {
  ParameterGroup outer = read_type_and_options(optimizer, {.help = "the optimizer", .selects_keys = true});
  outer.loss = read_loss_name(optimizer).value_or("");
  outer.every = read_every(optimizer).value_or(1);
  OptimizerOptions options{
      .tensors = {.freeze =
                      optimizer.texts("freeze", "globs over the names of tensors that are not trained; !glob exempts"),
                  .no_decay = optimizer.texts("no_decay",
                                              "globs over the names of tensors without weight decay; !glob exempts"),
                  .decay_vectors =
                      optimizer.flag("decay_vectors", true, "whether biases and norms decay, and not matrices alone")},
      .ema_decay = optimizer.optional_number(
          "ema_decay",
          {.help = "keeps a moving average of the weights, which evaluation and export use", .min = 0, .below = 1})};
  for (const Section& group : optimizer.optional_sections(
           "groups", "tensors with an optimizer or options of their own; the first match wins")) {
    options.groups.push_back(read_group(group, optimizer, outer));
  }
  options.groups.push_back(outer);
  if (std::ranges::any_of(options.groups, [](const ParameterGroup& group) { return !group.loss.empty(); })) {
    for (const ParameterGroup& group : options.groups)
      options.tensors.losses.push_back({.key = group.key, .params = group.params, .loss = group.loss});
  }
  return options;
}

}  // namespace lockstep
