#include "aten/scope.hpp"

#include <algorithm>

#include "lockstep/aten/op_name.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::aten {
namespace {

void append_flattened(const pt2::Argument& argument, Arguments& all) {
  if (const auto* list = argument.as<pt2::Argument::List>()) {
    for (const pt2::Argument& item : *list) append_flattened(item, all);
  } else {
    all.push_back(&argument);
  }
}

}  // namespace

void Context::warn(std::string sentence) {
  constexpr size_t most = 20;
  if (warnings.size() < most && std::ranges::count(warnings, sentence) == 0) warnings.push_back(std::move(sentence));
}

double to_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

uint64_t Scope::number_of(const pt2::Node& node) const {
  return options_.first_number + static_cast<uint64_t>(&node - program_graph_.nodes.data());
}

void Scope::bind(const pt2::Argument& result, Binding binding) {
  if (const std::string* name = name_of(result)) bind(*name, binding);
}

Binding Scope::lookup(const pt2::Argument& argument) const {
  if (const std::string* name = name_of(argument)) {
    const auto found = bindings_.find(*name);
    if (found == bindings_.end()) refuse("reads {}, which nothing before it computes", quote(*name));
    return found->second;
  }
  if (const auto* flag = argument.as<bool>()) return Number(*flag);
  if (const auto* integer = argument.as<int64_t>()) return Number(*integer);
  if (const auto* real = argument.as<double>()) return Number(*real);
  if (const auto* other = argument.as<pt2::Argument::Unsupported>()) refuse("cannot take {}", other->what);
  refuse("gets an argument that is neither a tensor nor a number");
}

Binding Scope::known(const pt2::Argument& argument) const {
  const Binding binding = lookup(argument);
  if (std::holds_alternative<Unknown>(binding)) throw Unknown();
  if (const auto* missing = std::get_if<LeftOut>(&binding)) {
    refuse("reads result {} of {}, which lockstep does not compute", missing->result,
           OpName(missing->node->target).for_messages());
  }
  return binding;
}

Variable Scope::variable(const pt2::Argument& argument) const {
  const Binding binding = known(argument);
  if (!std::holds_alternative<Variable>(binding)) refuse("gets a number in place of a tensor");
  return std::get<Variable>(binding);
}

Number Scope::number(const pt2::Argument& argument) const {
  const Binding binding = known(argument);
  if (!std::holds_alternative<Number>(binding)) {
    refuse(
        "needs a number that is known before training, but gets one from a tensor\n  Compute with the tensor itself, "
        "without .item().");
  }
  return std::get<Number>(binding);
}

const pt2::TensorMeta& Scope::meta(const pt2::Argument& tensor) const {
  const auto* name = tensor.as<pt2::Argument::TensorName>();
  if (name == nullptr) refuse("needs a tensor, but gets something else");
  return program_graph_.meta(name->name);
}

const std::string* name_of(const pt2::Argument& argument) {
  if (const auto* tensor = argument.as<pt2::Argument::TensorName>()) return &tensor->name;
  if (const auto* symbol = argument.as<pt2::Argument::SymbolName>()) return &symbol->name;
  return nullptr;
}

Arguments flattened(std::span<const pt2::Argument> arguments) {
  Arguments all;
  for (const pt2::Argument& argument : arguments) append_flattened(argument, all);
  return all;
}

Arguments flattened_inputs(const pt2::Node& node) {
  Arguments all;
  for (const pt2::NamedArgument& input : node.inputs) append_flattened(input.argument, all);
  return all;
}

}  // namespace lockstep::aten
