#include "runtime/optimizer/updater.hpp"

#include <algorithm>

namespace lockstep {
namespace {

std::vector<ops::Segment> undecayed_in(const UpdateSite& site, const UpdatedRun& run) {
  std::vector<ops::Segment> exempt;
  for (size_t i = 0; i < site.flat.trained; ++i) {
    if (site.model.parameters()[site.flat.summed[i]].decays) continue;
    if (run.table != nullptr && run.table->parameter == site.flat.summed[i])
      return {{.offset = 0, .size = run.weights.size}};
    const ops::Segment within = overlap(site.flat.segments[i], run.weights);
    if (within.size > 0) exempt.push_back({.offset = within.offset - run.weights.offset, .size = within.size});
  }
  std::ranges::sort(exempt, {}, &ops::Segment::offset);
  return exempt;
}

void plan_scatter(const UpdateSite& site, const SparseTable& table, Address rows, Address whole, Routine& out) {
  const Shape gathered = site.flat.shape_of(table, site.model);
  out.add(ops::ScatterRows(), {{{gathered}, rows},
                               {{.shape = {gathered.front()}, .dtype = DType::i32}, site.written_ids[table.group]},
                               {{site.model.parameters()[table.parameter].shape}, whole}});
}

void plan_run(const UpdateSite& site, const OptimizerState& state, size_t index, Routine& out) {
  const UpdatedRun& run = state.runs()[index];
  const auto plan_with = [&](Address gradients) {
    const TensorType type{.shape = {run.weights.size}};
    std::vector<Operand> inputs{{ops::record_type<ops::StepState>(), site.state},
                                {type, gradients},
                                {type, site.weights.after(run.weights.offset)}};
    for (const Address& moment : state.moments_of(run)) inputs.push_back({type, moment});
    const bool leaves_changes = site.leaves_changes && run.weights.offset < site.flat.dense_end;
    out.add(ops::Update(site.workload.rule, undecayed_in(site, run), leaves_changes), inputs,
            {site.effects.after<ops::UpdateEffect>(index)});
  };
  if (run.table == nullptr) return plan_with(site.gradients.after(run.weights.offset));

  // Moments and decay move every row. The whole gradient that this takes is 0 between steps, so only the touched rows
  // are written and cleared.
  const Address whole = site.memory.declare_floats(MemoryUse::gradients, run.weights.size);
  const Address zeros =
      site.memory.declare_floats(MemoryUse::gradients, element_count(site.flat.shape_of(*run.table, site.model)));
  plan_scatter(site, *run.table, site.gradients.after(run.table->rows_offset), whole, out);
  plan_with(whole);
  plan_scatter(site, *run.table, zeros, whole, out);
}

void plan_averages(const UpdateSite& site, Routine& out) {
  const FlatLayout& flat = site.flat;
  const int64_t start = flat.trained_end;
  std::vector<ops::Average> averages;
  for (size_t i = flat.trained; i < flat.summed.size(); ++i) {
    const Parameter& statistic = site.model.parameters()[flat.summed[i]];
    const size_t count = statistic.role == Role::batch_count ? flat.summed[i] : statistic.count;
    averages.push_back({.elements = {.offset = flat.segments[i].offset - start, .size = flat.segments[i].size},
                        .count = flat.weight_offsets[count] - start,
                        .momentum = statistic.momentum});
  }
  if (averages.empty()) return;
  const TensorType all{.shape = {flat.summed_end - start}};
  out.add(ops::MoveAverages(averages), {{ops::record_type<ops::StepState>(), site.state},
                                        {all, site.gradients.after(start)},
                                        {all, site.weights.after(start)}});
}

}  // namespace

void plan_update(const UpdateSite& site, const OptimizerState& state, Routine& out) {
  for (size_t run = 0; run < state.runs().size(); ++run) plan_run(site, state, run, out);
  for (const SparseTable& table : site.flat.tables) {
    const Parameter& parameter = site.model.parameters()[table.parameter];
    if (parameter.role == Role::frozen || !moves_only_touched_rows(site.workload.rule, parameter)) continue;
    plan_scatter(site, table, site.weights.after(table.rows_offset),
                 site.weights.after(site.flat.weight_offsets[table.parameter]), out);
  }
  plan_averages(site, out);
}

}  // namespace lockstep
