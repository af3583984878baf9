#include "setup/self_check/custom_functions.hpp"

#include <algorithm>
#include <map>

#include "lockstep/core/error.hpp"

namespace lockstep::self_check {
namespace {

enum class Evidence { none, likely, certain };

/// Autograd puts `x.view_as(x)` after a Function that returns its input, as gradient reversal and backward hooks do.
bool views_as_itself(const pt2::Node& node) {
  if (node.target != "torch.ops.aten.view_as.default" || node.inputs.size() != 2) return false;
  const auto* self = node.inputs[0].argument.as<pt2::Argument::TensorName>();
  const auto* other = node.inputs[1].argument.as<pt2::Argument::TensorName>();
  return self != nullptr && other != nullptr && self->name == other->name;
}

/// Such as an `nn.CrossEntropyLoss()` that is made within `forward`, and so is no part of the model.
bool ends_in_unlisted_module(const pt2::Node& node) {
  const std::string& file = node.stack.back().file;
  return file.find("/torch/nn/modules/") != std::string::npos && !file.ends_with("_functions.py") &&
         !node.modules.back().type.starts_with("torch.nn.");
}

/// A stack has the frames that are called `forward`. One that belongs to no module is a Function's, unless its caller
/// named it, as in `super().forward(x)`.
Evidence evidence_in(const pt2::Node& node) {
  if (views_as_itself(node)) return Evidence::certain;
  if (node.modules.empty() || node.stack.empty()) return Evidence::none;
  const auto count = [&](std::string_view text) {
    return static_cast<size_t>(std::count_if(
        node.stack.begin(), node.stack.end() - 1,
        [&](const pt2::SourceLine& line) { return line.code.empty() || line.code.find(text) != std::string::npos; }));
  };
  const auto frames = static_cast<size_t>(std::ranges::count(node.stack, "forward", &pt2::SourceLine::function));
  if (frames <= node.modules.size() + count("forward(") + (ends_in_unlisted_module(node) ? 1 : 0))
    return Evidence::none;
  return count(".apply(") > 0 || node.target == "torch.ops.aten.clone.default" ? Evidence::certain : Evidence::likely;
}

void find_traces(const pt2::Graph& graph, std::map<Evidence, const pt2::Node*>& first) {
  for (const pt2::Node& node : graph.nodes) {
    first.emplace(evidence_in(node), &node);
    for (const pt2::NamedArgument& input : node.inputs) {
      if (const auto* body = input.argument.as<pt2::Argument::Subgraph>()) find_traces(**body, first);
    }
  }
}

}  // namespace

void check_for_custom_functions(const pt2::Archive& archive, std::vector<Notice>& notices) {
  constexpr std::string_view advice =
      "torch.export has dropped its backward, so the gradients may be wrong, even in sign.\n"
      "  Save the model with lockstep.save_model, and lockstep checks them against PyTorch's.";
  std::map<Evidence, const pt2::Node*> first;
  find_traces(archive.program().graph, first);
  if (const auto found = first.find(Evidence::certain); found != first.end()) {
    refuse(
        "{} has a custom autograd.Function or a backward hook {}\n  {}\n"
        "  For gradient reversal, write x.detach() * (1 + l) - x * l.",
        archive.file().name(), found->second->where(), advice);
  }
  if (const auto found = first.find(Evidence::likely); found != first.end()) {
    notices.push_back({.text = fmt::format("{} seems to have a custom autograd.Function {}\n  {}",
                                           archive.file().name(), found->second->where(), advice),
                       .warning = true});
  }
}

}  // namespace lockstep::self_check
