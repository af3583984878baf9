#include "runtime/plan/flat_layout.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "lockstep/device/stream.hpp"

namespace lockstep {
namespace {

constexpr int64_t aligned_elements = buffer_alignment / sizeof(float);

int64_t append_weights(FlatLayout& layout, const Shape& shape, Precision precision = Precision::fp32) {
  const int64_t offset = layout.weights_end;
  layout.weights_end +=
      round_up(divide_up<int64_t>(element_count(shape), precision == Precision::fp32 ? 1 : 2), aligned_elements);
  return offset;
}

std::vector<size_t> summed_parameters(const Model& model) {
  std::vector<size_t> summed;
  for (size_t index = 0; index < model.parameters().size(); ++index) {
    if (model.parameters()[index].role != Role::frozen) summed.push_back(index);
  }
  std::ranges::stable_partition(summed, [&](size_t index) { return model.parameters()[index].role == Role::trained; });
  return summed;
}

// Appends `members` of the summed tensors in the order in which they are finished, and returns where they end.
int64_t append_sums(FlatLayout& layout, const Graph& graph, std::span<const ValueId> values,
                    std::span<const size_t> members, size_t bucket_bytes) {
  std::vector<ValueId> chosen;
  for (const size_t member : members) chosen.push_back(values[member]);
  GradientLayout part = lay_out_gradients(graph, chosen, bucket_bytes);
  for (size_t i = 0; i < members.size(); ++i) {
    layout.segments[members[i]] = {.offset = layout.summed_end + part.segments[i].offset,
                                   .size = part.segments[i].size};
  }
  for (Bucket& bucket : part.buckets) {
    bucket.slice.offset += layout.summed_end;
    for (size_t& tensor : bucket.parameters) tensor = members[tensor];
    layout.buckets.push_back(std::move(bucket));
  }
  return layout.summed_end += part.elements;
}

void place_weights(FlatLayout& layout, const Model& model) {
  constexpr int64_t nowhere = -1;
  layout.weights_end = layout.summed_end;
  layout.weight_offsets.assign(model.parameters().size(), nowhere);
  for (size_t i = 0; i < layout.summed.size(); ++i) layout.weight_offsets[layout.summed[i]] = layout.segments[i].offset;
  for (SparseTable& table : layout.tables) {
    table.rows_offset = std::exchange(layout.weight_offsets[table.parameter], nowhere);
    if (table.rows_offset == nowhere) table.rows_offset = append_weights(layout, layout.shape_of(table, model));
  }
  for (size_t index = 0; index < layout.weight_offsets.size(); ++index) {
    const Parameter& parameter = model.parameters()[index];
    if (layout.weight_offsets[index] == nowhere)
      layout.weight_offsets[index] = append_weights(layout, parameter.shape, parameter.precision);
  }
}

}  // namespace

FlatLayout lay_out_weights(const Model& model) {
  FlatLayout layout;
  place_weights(layout, model);
  return layout;
}

FlatLayout lay_out_training(const Model& model, int64_t global_batch, size_t bucket_bytes) {
  ModelGraph graph = model.build(1, Pass::train);
  FlatLayout layout{.summed = summed_parameters(model), .groups = find_id_groups(model, graph, global_batch)};
  use_gathered_rows(graph, layout.groups);
  for (size_t group = 0; group < layout.groups.size(); ++group) {
    for (const size_t table : layout.groups[group].tables)
      layout.tables.push_back({.parameter = table, .group = group});
  }

  std::vector<size_t> dense;
  std::vector<size_t> tables;
  std::vector<size_t> statistics;
  for (size_t i = 0; i < layout.summed.size(); ++i) {
    const bool is_trained = model.parameters()[layout.summed[i]].role == Role::trained;
    const bool is_sparse = std::ranges::count(layout.tables, layout.summed[i], &SparseTable::parameter) > 0;
    (is_sparse ? tables : (is_trained ? dense : statistics)).push_back(i);
  }
  layout.trained = dense.size() + tables.size();
  layout.segments.resize(layout.summed.size());
  const std::vector<ValueId> values = summed_values(model, graph, layout);
  layout.dense_end = append_sums(layout, graph.graph, values, dense, bucket_bytes);
  layout.trained_end = append_sums(layout, graph.graph, values, tables, bucket_bytes);
  append_sums(layout, graph.graph, values, statistics, std::numeric_limits<size_t>::max());
  place_weights(layout, model);
  return layout;
}

std::vector<ValueId> summed_values(const Model& model, const ModelGraph& graph, const FlatLayout& layout) {
  std::vector<ValueId> by_parameter;
  auto gradient = graph.gradients.begin();
  for (const Parameter& parameter : model.parameters())
    by_parameter.push_back(parameter.role == Role::frozen ? 0 : *gradient++);
  std::vector<ValueId> values;
  values.reserve(layout.summed.size());
  for (const size_t parameter : layout.summed) values.push_back(by_parameter[parameter]);
  return values;
}

ops::Segment overlap(const ops::Segment& one, const ops::Segment& other) {
  const int64_t begin = std::max(one.offset, other.offset);
  const int64_t end = std::min(one.offset + one.size, other.offset + other.size);
  return {.offset = begin, .size = std::max<int64_t>(end - begin, 0)};
}

}  // namespace lockstep
