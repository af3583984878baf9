#include "model/structure.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "lockstep/ops/conv2d.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/linear.hpp"
#include "lockstep/ops/primitives.hpp"

namespace lockstep {
namespace {

const Node* producer_of(const Graph& graph, ValueId value) {
  const auto found = std::ranges::find_if(
      graph.nodes(), [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  return found == graph.nodes().end() ? nullptr : &*found;
}

/// Elements of a field, in another arrangement.
struct FieldElements {
  size_t field = 0;
  std::vector<int64_t> places;  ///< In the field, of each element of the value.
};

/// The elements of a row-major array that have these `sizes` and `strides`, from `first` on.
FieldElements strided(const FieldElements& from, int64_t first, const Shape& sizes, const Shape& strides) {
  FieldElements result{.field = from.field};
  for (int64_t element = 0; element < element_count(sizes); ++element) {
    int64_t at = first;
    int64_t rest = element;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) at += rest % sizes[axis] * strides[axis];
    result.places.push_back(from.places[at]);
  }
  return result;
}

/// None if the op does more than to pick and arrange elements.
std::optional<FieldElements> moved_by(const Op& op, Shape shape, const FieldElements& input) {
  if (op.is_view()) return input;
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  if (const auto* slice = dynamic_cast<const ops::Slice*>(&op)) {
    const int64_t first = slice->begin * strides[slice->axis];
    shape[slice->axis] = slice->size;
    strides[slice->axis] *= slice->step;
    return strided(input, first, shape, strides);
  }
  const auto* permute = dynamic_cast<const ops::Permute*>(&op);
  if (permute == nullptr) return std::nullopt;
  Shape sizes;
  Shape steps;
  for (const size_t axis : permute->axes) {
    sizes.push_back(shape[axis]);
    steps.push_back(strides[axis]);
  }
  return strided(input, 0, sizes, steps);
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

std::vector<bool> reached_by_gradients(const Graph& graph, std::span<const ValueId> results) {
  std::vector<bool> reached(graph.values().size());
  const auto reach = [&](ValueId value) { reached[value] = graph.values()[value].type.dtype == DType::f32; };
  std::ranges::for_each(results, reach);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.op->stops_gradient()) continue;
    if (std::ranges::any_of(node.outputs, [&](ValueId output) { return reached[output]; })) {
      std::ranges::for_each(node.inputs, reach);
    }
  }
  return reached;
}

std::map<std::string, std::vector<int64_t>> find_id_limits(const ModelGraph& model, const SampleSpec& sample) {
  std::map<ValueId, FieldElements> moved;
  for (size_t field = 0; field < sample.fields.size(); ++field) {
    if (sample.fields[field].type.dtype != DType::i32) continue;
    FieldElements all{.field = field, .places = std::vector<int64_t>(sample.fields[field].type.elements())};
    std::iota(all.places.begin(), all.places.end(), 0);
    moved.emplace(model.fields[field], std::move(all));
  }
  std::map<std::string, std::vector<int64_t>> limits;
  for (const Node& node : model.graph.nodes()) {
    const auto ids = node.inputs.empty() ? moved.end() : moved.find(node.inputs.front());
    if (ids == moved.end()) continue;
    if (auto result = moved_by(*node.op, model.graph.shape(ids->first), ids->second)) {
      moved.emplace(node.outputs.front(), std::move(*result));
    }
    if (node.op->kind() != ops::Embedding::name) continue;
    const Field& field = sample.fields[ids->second.field];
    const int64_t rows = model.graph.shape(node.inputs[1]).front();
    std::vector<int64_t>& each = limits.try_emplace(field.name, field.type.elements()).first->second;
    for (const int64_t place : ids->second.places) each[place] = each[place] == 0 ? rows : std::min(each[place], rows);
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
