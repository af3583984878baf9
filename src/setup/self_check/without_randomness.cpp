#include "setup/self_check/without_randomness.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/aten/op_name.hpp"

namespace lockstep::self_check {
namespace {

using pt2::Argument;

/// "torch.ops.aten.bernoulli_.float" gives "bernoulli_".
std::string_view op_of(const pt2::Node& node) {
  const aten::OpName op(node.target);
  return op.is_aten() ? op.name : std::string_view();
}

double number_or(const pt2::Node& node, std::string_view name, double fallback) {
  const auto found = std::ranges::find(node.inputs, name, &pt2::NamedArgument::name);
  if (found == node.inputs.end()) return fallback;
  if (const auto* whole = found->argument.as<int64_t>()) return static_cast<double>(*whole);
  const auto* real = found->argument.as<double>();
  return real != nullptr ? *real : fallback;
}

void set_argument(pt2::Node& node, const std::string& name, Argument value) {
  std::erase_if(node.inputs, [&](const pt2::NamedArgument& input) { return input.name == name; });
  node.inputs.push_back({.name = name, .argument = std::move(value)});
}

/// Makes it `op(self, name=value)`.
void replace_call(pt2::Node& node, std::string_view op, const std::string& name, Argument value) {
  node.target = "torch.ops.aten." + std::string(op);
  std::erase_if(node.inputs, [](const pt2::NamedArgument& input) { return input.name != "self"; });
  set_argument(node, name, std::move(value));
}

void replace_mask_by_mean(pt2::Node& node) {
  const std::string_view op = op_of(node);
  if (op.find("dropout") != std::string_view::npos) {
    // PyTorch draws no mask to drop everything.
    if (number_or(node, "p", 0) < 1) set_argument(node, "train", {false});
  } else if (op == "scaled_dot_product_attention") {
    set_argument(node, "dropout_p", {0.0});
  } else if (op == "lstm" || op == "gru" || op == "rnn_tanh" || op == "rnn_relu") {
    set_argument(node, "dropout", {0.0});
  } else if (op == "rrelu" || op == "rrelu_") {
    set_argument(node, "training", {false});
  } else if (node.target.ends_with(".bernoulli_.float")) {
    replace_call(node, "fill_.Scalar", "value", {number_or(node, "p", 0.5)});
  } else if (node.target.ends_with(".bernoulli.p")) {
    replace_call(node, "full_like.default", "fill_value", {number_or(node, "p", 0.5)});
  }
}

bool makes(const pt2::Node& node, const Draw& draw) {
  const auto* result = node.outputs.size() == 1 ? node.outputs.front().as<Argument::TensorName>() : nullptr;
  return result != nullptr && result->name == draw.node && !op_of(node).empty();
}

/// Takes its draws from the front of `draws`. Returns the inputs that it has added to the graph for them.
std::vector<std::string> remove_randomness(pt2::Graph& graph, std::span<const Draw>& draws) {
  std::vector<std::string> added;
  const auto add_input = [&](const std::string& name, const pt2::TensorMeta& meta) {
    graph.tensors.emplace(name, meta);
    graph.inputs.push_back({Argument::TensorName{added.emplace_back(name)}});
    return graph.inputs.back();
  };
  for (pt2::Node& node : graph.nodes) {
    if (!draws.empty() && makes(node, draws.front())) {
      const Argument drawn = add_input(draws.front().tensor, graph.meta(draws.front().node));
      const bool in_place = op_of(node).ends_with('_');
      replace_call(node, in_place ? "copy_.default" : "clone.default", in_place ? "src" : "self", drawn);
      draws = draws.subspan(1);
    }
    replace_mask_by_mean(node);

    // A region's operands come last, in the order of its graph's inputs.
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const auto* body = node.inputs[index].argument.as<Argument::Subgraph>();
      if (body == nullptr) continue;
      const auto inner = std::make_shared<pt2::Graph>(**body);
      for (const std::string& name : remove_randomness(*inner, draws)) {
        node.inputs.push_back({.argument = add_input(name, inner->meta(name))});
      }
      node.inputs[index].argument = {Argument::Subgraph(inner)};
    }
  }
  return added;
}

}  // namespace

pt2::Program without_randomness(pt2::Program program, std::span<const Draw> draws) {
  for (const std::string& name : remove_randomness(program.graph, draws)) {
    program.inputs.push_back({.kind = pt2::Input::Kind::constant, .tensor = name, .name = name, .persistent = false});
  }
  return program;
}

}  // namespace lockstep::self_check
