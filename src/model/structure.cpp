#include "model/structure.hpp"

#include <algorithm>
#include <set>

#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/linear.hpp"

namespace lockstep {
namespace {

const Node* producer_of(const Graph& graph, ValueId value) {
  const auto found = std::ranges::find_if(
      graph.nodes(), [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found == graph.nodes().end() ? nullptr : &*found;
}

}  // namespace

ValueId behind_views(const Graph& graph, ValueId value) {
  const Node* node = producer_of(graph, value);
  return node != nullptr && node->op->is_view() ? behind_views(graph, node->inputs.front()) : value;
}

std::optional<size_t> field_behind(const ModelGraph& model, ValueId value) {
  const auto field = std::ranges::find(model.fields, value);
  if (field != model.fields.end()) return field - model.fields.begin();
  const Node* node = producer_of(model.graph, value);
  return node == nullptr || node->inputs.empty() ? std::nullopt : field_behind(model, node->inputs.front());
}

std::map<std::string, int64_t> find_id_limits(const ModelGraph& model, const SampleSpec& sample) {
  std::map<std::string, int64_t> limits;
  for (const Node& node : model.graph.nodes()) {
    if (node.op->kind() != ops::Embedding::name) continue;
    const std::optional<size_t> field = field_behind(model, node.inputs[0]);
    if (!field) continue;
    const int64_t rows = model.graph.shape(node.inputs[1]).front();
    int64_t& limit = limits.emplace(sample.fields[*field].name, rows).first->second;
    limit = std::min(limit, rows);
  }
  return limits;
}

std::optional<std::string> find_head(const ModelGraph& model, std::span<const Parameter> parameters) {
  const std::set<ValueId> weights(model.parameters.begin(), model.parameters.end());
  const std::vector<Node>& nodes = model.graph.nodes();
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node& node) {
    return std::ranges::any_of(node.inputs, [&](ValueId input) { return weights.contains(input); });
  });
  if (last == nodes.rend() || (last->op->kind() != ops::Linear::name && last->op->kind() != ops::Conv2d::name)) {
    return std::nullopt;
  }
  // The layer's tensors must be just those of that op, and no other layer's.
  for (size_t index = 0; index < parameters.size(); ++index) {
    const bool is_read = std::ranges::count(last->inputs, model.parameters[index]) > 0;
    const bool is_owned = parameters[index].layer == last->origin.layer;
    if (is_read != is_owned) return std::nullopt;
  }
  const auto reads_its_weight = [&](const Node& node) { return std::ranges::count(node.inputs, last->inputs[1]) > 0; };
  return std::ranges::count_if(nodes, reads_its_weight) == 1 ? std::optional(last->origin.layer) : std::nullopt;
}

bool feeds_two_layers(const ModelGraph& model) {
  const std::set<ValueId> weights(model.parameters.begin(), model.parameters.end());
  std::map<ValueId, std::string_view> first_reader;
  for (const Node& node : model.graph.nodes()) {
    for (const ValueId input : node.inputs) {
      if (weights.contains(input)) continue;
      if (first_reader.emplace(input, node.origin.layer).first->second != node.origin.layer) return true;
    }
  }
  return false;
}

}  // namespace lockstep
