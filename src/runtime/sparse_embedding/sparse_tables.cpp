#include "runtime/sparse_embedding/sparse_tables.hpp"

#include <algorithm>
#include <map>

#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/primitives.hpp"
#include "runtime/plan/graph_copy.hpp"

namespace lockstep {
namespace {

struct Columns {
  size_t field = 0;
  int64_t first = 0;
  int64_t count = 0;

  auto operator<=>(const Columns&) const = default;
};

// The values that are columns of an input's ids.
std::map<ValueId, Columns> id_values(const ModelGraph& model, std::span<const Field> inputs) {
  std::map<ValueId, Columns> ids;
  for (size_t field = 0; field < inputs.size(); ++field) {
    if (inputs[field].type.dtype != DType::i32) continue;
    ids[model.fields[field]] = {.field = field, .count = inputs[field].type.elements()};
    for (const Node& node : model.graph.nodes()) {
      const auto* slice = dynamic_cast<const ops::Slice*>(node.op.get());
      if (slice == nullptr || node.inputs.front() != model.fields[field]) continue;
      if (inputs[field].type.shape.size() != 1 || slice->axis != 1 || slice->step != 1) continue;
      ids[node.outputs.front()] = {.field = field, .first = slice->begin, .count = slice->size};
    }
  }
  return ids;
}

// None if the ids are put to another use, since their new numbers would change it.
std::vector<IdGroup> lookups_in(const ModelGraph& model, std::span<const Field> inputs) {
  const std::map<ValueId, Columns> ids = id_values(model, inputs);
  std::map<Columns, std::vector<size_t>> tables;
  for (const Node& node : model.graph.nodes()) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return ids.contains(input); })) continue;
    if (ids.contains(node.outputs.front()) || node.op->kind() == ops::EmbeddingGradient::name) continue;
    if (node.op->kind() != ops::Embedding::name) return {};
    const size_t table = std::ranges::find(model.parameters, node.inputs[1]) - model.parameters.begin();
    if (table == model.parameters.size()) return {};
    std::vector<size_t>& known = tables[ids.at(node.inputs.front())];
    if (std::ranges::count(known, table) == 0) known.push_back(table);
  }
  std::vector<IdGroup> groups;
  groups.reserve(tables.size());
  for (const auto& [columns, read] : tables) {
    groups.push_back({.field = columns.field, .first_column = columns.first, .columns = columns.count, .tables = read});
  }
  return groups;
}

bool have_something_in_common(const IdGroup& left, const IdGroup& right) {
  return (left.field == right.field && left.first_column + left.columns > right.first_column) ||
         std::ranges::find_first_of(left.tables, right.tables) != left.tables.end();
}

}  // namespace

std::vector<IdGroup> find_id_groups(const Model& model, const ModelGraph& graph, int64_t global_batch) {
  std::vector<IdGroup> groups = lookups_in(graph, model.sample().inputs());
  for (auto left = groups.begin(); left != groups.end(); ++left) {
    const auto clashes = [&](const IdGroup& right) { return have_something_in_common(*left, right); };
    if (std::any_of(left + 1, groups.end(), clashes)) return {};
    left->rows = global_batch * left->columns;
  }
  std::erase_if(groups, [&](const IdGroup& group) {
    return std::ranges::any_of(group.tables, [&](size_t index) {
      const Parameter& table = model.parameters()[index];
      return !table.is_table || table.precision != Precision::fp32 || table.shape.front() < 2 * group.rows;
    });
  });
  return groups;
}

void use_gathered_rows(ModelGraph& graph, std::span<const IdGroup> groups) {
  if (groups.empty()) return;
  std::map<ValueId, int64_t> rows_of;  // Of each table, and of the tables that each value of ids is looked up in.
  for (const IdGroup& group : groups) {
    for (const size_t table : group.tables) rows_of[graph.parameters[table]] = group.rows;
  }
  for (const Node& node : graph.graph.nodes()) {
    if (node.op->kind() == ops::Embedding::name && rows_of.contains(node.inputs[1])) {
      rows_of[node.inputs[0]] = rows_of.at(node.inputs[1]);
    }
  }
  const auto input_type = [&](ValueId input, TensorType type) {
    if (std::ranges::count(graph.fields, input) == 0 && rows_of.contains(input)) type.shape.front() = rows_of.at(input);
    return type;
  };
  const auto op = [&](const Node& node) -> std::shared_ptr<const Op> {
    const auto* gradient = dynamic_cast<const ops::EmbeddingGradient*>(node.op.get());
    if (gradient == nullptr || !rows_of.contains(node.inputs[1])) return node.op;
    return std::make_shared<ops::EmbeddingGradient>(rows_of.at(node.inputs[1]), gradient->accumulates);
  };
  graph.graph = copy_of(graph.graph, {.input_type = input_type, .op = op});
}

}  // namespace lockstep
