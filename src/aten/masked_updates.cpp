#include "aten/masked_updates.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "aten/liveness.hpp"
#include "lockstep/aten/op_name.hpp"

namespace lockstep::aten {
namespace {

bool is_pointwise(std::string_view op) {
  static const std::set<std::string_view> names{
      "add",        "sub",       "rsub",    "mul",     "div",          "pow",   "neg",   "abs",
      "reciprocal", "remainder", "square",  "sqrt",    "exp",          "expm1", "log",   "log1p",
      "sin",        "cos",       "tanh",    "sigmoid", "relu",         "floor", "round", "clamp",
      "clamp_min",  "clamp_max", "maximum", "minimum", "floor_divide", "rsqrt", "clone"};
  return names.contains(op);
}

const std::string* tensor_name(const pt2::Argument& argument) {
  const auto* tensor = argument.as<pt2::Argument::TensorName>();
  return tensor == nullptr ? nullptr : &tensor->name;
}

/// That of an `index` or an `index_put`, if it is the only index.
const std::string* lone_mask(const pt2::Graph& graph, const pt2::Node& node) {
  const auto found = std::ranges::find(node.inputs, "indices", &pt2::NamedArgument::name);
  const auto* list = found == node.inputs.end() ? nullptr : found->argument.as<pt2::Argument::List>();
  const std::string* name = list != nullptr && list->size() == 1 ? tensor_name(list->front()) : nullptr;
  return name != nullptr && graph.meta(*name).dtype == pt2::ScalarType::boolean ? name : nullptr;
}

class MaskedUpdates {
 public:
  explicit MaskedUpdates(const pt2::Graph& graph) : given_(graph), graph_(graph) {}

  std::optional<pt2::Graph> run() && {
    const Arguments outputs = flattened(given_.outputs);
    const std::vector<bool> live = find_live_nodes(given_.nodes, outputs);
    for (size_t index = 0; index < live.size(); ++index) {
      if (live[index] && !follow(graph_.nodes[index])) return std::nullopt;
    }
    if (std::ranges::any_of(outputs, [&](const pt2::Argument* output) { return mask_of(*output) != nullptr; })) {
      return std::nullopt;
    }
    return std::move(graph_);
  }

 private:
  const std::string* mask_of(const pt2::Argument& argument) const {
    const std::string* name = tensor_name(argument);
    const auto found = name == nullptr ? masks_.end() : masks_.find(*name);
    return found == masks_.end() ? nullptr : &found->second;
  }

  bool follow(pt2::Node& node) {
    const OpName op(node.target);
    const std::string name = op.is_aten() ? op.out_of_place() : "";
    const std::string* mask = nullptr;
    int picked = 0;
    for (const pt2::Argument* input : flattened_inputs(node)) {
      const std::string* its_mask = mask_of(*input);
      if (its_mask == nullptr) continue;
      if (mask != nullptr && *mask != *its_mask) return false;
      mask = its_mask;
      ++picked;
    }
    if (is_pointwise(name) && mask != nullptr) return add_result(node, *mask) && broadcasts_within_rows(node);

    const std::string* own_mask = name == "index" || name == "index_put" ? lone_mask(given_, node) : nullptr;
    if (own_mask == nullptr || (name == "index_put" && mask == nullptr)) return mask == nullptr;
    node.target = "torch.ops.aten." + std::string(op.name) + "." + std::string(in_full_shape);
    if (name == "index") return mask == nullptr && add_result(node, *own_mask);
    return *mask == *own_mask && picked == 1 && writes_whole_rows(node, *mask);
  }

  bool writes_whole_rows(const pt2::Node& node, const std::string& mask) const {
    if (node.inputs.size() < 3 || mask_of(node.inputs[2].argument) == nullptr) return false;
    const std::string* self = tensor_name(node.inputs[0].argument);
    const size_t rank = given_.meta(*tensor_name(node.inputs[2].argument)).sizes.size();
    return self != nullptr && rank + given_.meta(mask).sizes.size() == given_.meta(*self).sizes.size() + 1;
  }

  /// Whether the picked elements are the first axis of each operand that has them, and no other operand has that axis.
  bool broadcasts_within_rows(const pt2::Node& node) const {
    const size_t rank = given_.meta(*tensor_name(node.outputs.front())).sizes.size();
    return std::ranges::all_of(flattened_inputs(node), [&](const pt2::Argument* input) {
      const std::string* name = tensor_name(*input);
      return name == nullptr || (given_.meta(*name).sizes.size() == rank) == (mask_of(*input) != nullptr);
    });
  }

  bool add_result(const pt2::Node& node, const std::string& mask) {
    const std::string* name = node.outputs.size() == 1 ? tensor_name(node.outputs.front()) : nullptr;
    if (name == nullptr || given_.meta(*name).sizes.empty()) return false;
    pt2::TensorMeta meta = given_.meta(*name);
    const std::vector<pt2::Size>& covered = given_.meta(mask).sizes;
    meta.sizes.insert(meta.sizes.erase(meta.sizes.begin()), covered.begin(), covered.end());
    meta.strides.resize(meta.sizes.size());
    graph_.tensors[*name] = std::move(meta);
    masks_.emplace(*name, mask);
    return true;
  }

  const pt2::Graph& given_;
  pt2::Graph graph_;
  std::map<std::string, std::string> masks_;  ///< What picked each tensor's elements.
};

}  // namespace

std::optional<pt2::Graph> with_static_masked_updates(const pt2::Graph& graph) {
  const auto picks = [&](const pt2::Node& node) {
    return OpName(node.target).name == "index" && lone_mask(graph, node) != nullptr;
  };
  return std::ranges::any_of(graph.nodes, picks) ? MaskedUpdates(graph).run() : std::nullopt;
}

}  // namespace lockstep::aten
