#include "model/exported/expected_nonfinite.hpp"

#include <algorithm>
#include <set>
#include <span>

#include "model/exported/module_names.hpp"

namespace lockstep::exported {
namespace {

using Names = std::set<std::string>;

bool is_one_of(const pt2::Argument& argument, const Names& tensors) {
  if (const auto* list = argument.as<pt2::Argument::List>()) {
    return std::ranges::any_of(*list, [&](const pt2::Argument& item) { return is_one_of(item, tensors); });
  }
  const auto* tensor = argument.as<pt2::Argument::TensorName>();
  return tensor != nullptr && tensors.contains(tensor->name);
}

void insert_tensors(std::span<const pt2::Argument> arguments, Names& tensors) {
  for (const pt2::Argument& argument : arguments) {
    if (const auto* list = argument.as<pt2::Argument::List>()) insert_tensors(*list, tensors);
    if (const auto* tensor = argument.as<pt2::Argument::TensorName>()) tensors.insert(tensor->name);
  }
}

/// Whether a NaN or an infinity of that parameter stays in its element, and so can still be dealt with.
bool keeps_elements_apart(const std::string& op, const std::string& parameter) {
  static const Names ops{
      "add",       "alias",   "cat",       "chunk",     "clone",     "contiguous",  "detach",
      "div",       "expand",  "expand_as", "flatten",   "index",     "masked_fill", "mul",
      "narrow",    "pad",     "permute",   "repeat",    "reshape",   "select",      "repeat_interleave",
      "slice",     "split",   "squeeze",   "stack",     "sub",       "to",          "split_with_sizes",
      "transpose", "type_as", "unbind",    "unflatten", "unsqueeze", "view",        "where"};
  return ops.contains(op) || (op == "baddbmm" && parameter == "self");
}

}  // namespace

ExpectedNonfinite expected_nonfinite(const pt2::Program& program, const std::string& argument) {
  static const Names minding_nan{"isnan", "isfinite", "nan_to_num", "nanmean", "nansum"};
  static const Names minding_infinity{"isinf", "isneginf", "isfinite", "nan_to_num", "softmax", "log_softmax"};
  ExpectedNonfinite expected;
  Names holders{std::ranges::find(program.inputs, argument, &pt2::Input::name)->tensor};
  for (const pt2::Node& node : program.graph.nodes) {
    const std::string op = op_name(node);
    for (const auto& [parameter, given] : node.inputs) {
      if (!is_one_of(given, holders)) continue;
      // `x != x` is the older way to write `isnan`.
      const bool compares_with_itself =
          (op == "ne" || op == "eq") && parameter == "other" && is_one_of(node.inputs.front().argument, holders);
      if (minding_nan.contains(op) || compares_with_itself) expected.nan = true;
      if (minding_infinity.contains(op) || parameter == "attn_mask") expected.minus_infinity = true;
      if (keeps_elements_apart(op, parameter)) insert_tensors(node.outputs, holders);
    }
  }
  return expected;
}

}  // namespace lockstep::exported
