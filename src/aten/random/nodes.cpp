#include "aten/random/nodes.hpp"

#include <algorithm>
#include <string>

#include "lockstep/aten/op_name.hpp"

namespace lockstep::aten::nodes {
namespace {

std::string_view name_in(const pt2::Argument& argument) {
  const auto* tensor = argument.as<pt2::Argument::TensorName>();
  return tensor != nullptr ? tensor->name : std::string_view();
}

const pt2::Argument* argument_of(const pt2::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.inputs, name, &pt2::NamedArgument::name);
  return found != node.inputs.end() ? &found->argument : nullptr;
}

}  // namespace

bool calls(const pt2::Node& node, std::string_view names) {
  const OpName target(node.target);
  if (!target.is_aten()) return false;
  const std::string op = target.out_of_place();
  for (size_t start = 0; start < names.size();) {
    const size_t end = std::min(names.find(' ', start), names.size());
    if (names.substr(start, end - start) == op) return true;
    start = end + 1;
  }
  return false;
}

std::string_view result_of(const pt2::Node& node) {
  return node.outputs.size() == 1 ? name_in(node.outputs.front()) : std::string_view();
}

std::vector<std::string_view> tensors_of(const pt2::Node& node) {
  std::vector<std::string_view> names;
  for (const pt2::NamedArgument& input : node.inputs) {
    names.push_back(name_in(input.argument));
    if (const auto* list = input.argument.as<pt2::Argument::List>()) {
      for (const pt2::Argument& element : *list) names.push_back(name_in(element));
    }
  }
  std::erase(names, std::string_view());
  return names;
}

std::string_view tensor_of(const pt2::Node& node, std::string_view argument) {
  const pt2::Argument* found = argument_of(node, argument);
  return found != nullptr ? name_in(*found) : std::string_view();
}

std::optional<double> number_of(const pt2::Node& node, std::string_view argument) {
  const pt2::Argument* found = argument_of(node, argument);
  if (found == nullptr) return std::nullopt;
  if (const auto* real = found->as<double>()) return *real;
  if (const auto* whole = found->as<int64_t>()) return static_cast<double>(*whole);
  return std::nullopt;
}

}  // namespace lockstep::aten::nodes
