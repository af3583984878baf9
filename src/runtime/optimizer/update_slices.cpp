#include "runtime/optimizer/update_slices.hpp"

#include <algorithm>

#include "lockstep/device/stream.hpp"

namespace lockstep {
namespace {

UpdateSlice next_slice(GroupSlices& slices, size_t parameter, const ops::Segment& weights) {
  const UpdateSlice slice{.parameter = parameter, .weights = weights, .state_offset = slices.state_elements};
  slices.state_elements += round_up<int64_t>(weights.size, buffer_alignment / sizeof(float));
  return slice;
}

void add_table(GroupSlices& slices, const SparseTable& table, const Model& model, const FlatLayout& flat) {
  const Parameter& parameter = model.parameters()[table.parameter];
  const bool only_batch_rows =
      slices.group->optimizer.skips_untouched_rows && weight_decay_of(parameter, *slices.group) == 0;
  const ops::Segment small{.offset = table.rows_offset, .size = element_count(flat.shape_of(table, model))};
  const ops::Segment whole{.offset = flat.weight_offsets[table.parameter], .size = element_count(parameter.shape)};
  slices.tables.push_back(
      {next_slice(slices, table.parameter, only_batch_rows ? small : whole), &table, only_batch_rows});
}

}  // namespace

std::vector<GroupSlices> slice_groups(const Model& model, const FlatLayout& flat, const OptimizerOptions& options,
                                      std::span<const ops::Segment> owned) {
  std::vector<GroupSlices> all;
  all.reserve(options.groups.size());
  for (const ParameterGroup& group : options.groups) all.push_back({.group = &group});

  for (const size_t index : std::span(flat.summed).first(flat.trained)) {
    const Parameter& parameter = model.parameters()[index];
    GroupSlices& slices = all[&options.group_of(parameter) - options.groups.data()];
    slices.parameters.push_back(index);
    if (const auto table = std::ranges::find(flat.tables, index, &SparseTable::parameter); table != flat.tables.end()) {
      add_table(slices, *table, model, flat);
      continue;
    }
    const ops::Segment whole{.offset = flat.weight_offsets[index], .size = element_count(parameter.shape)};
    for (const ops::Segment& range : owned) {
      const ops::Segment mine = overlap(whole, range);
      if (mine.size == 0) continue;
      expect(mine.size == whole.size || slices.group->optimizer.unit == UpdateUnit::element,
             "shards are not cut within a tensor that its optimizer needs whole");
      slices.dense.push_back(next_slice(slices, index, mine));
    }
  }
  return all;
}

}  // namespace lockstep
