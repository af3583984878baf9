#include "runtime/optimizer/updater.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <variant>

namespace lockstep {
namespace {

Operand step_state(Address state) { return {ops::record_type<ops::StepState>(), state}; }

/// Neighbouring weights, and where their gradients are.
struct UpdateTarget {
  ops::Segment weights{};
  Address gradients;
  bool leaves_changes = false;
};

class GroupPlanner {
 public:
  GroupPlanner(const UpdateSite& site, const OptimizerState::Group& state, Address step, Routine& out)
      : site_(site),
        step_(step),
        state_(state),
        optimizer_(state.group->optimizer),
        lr_scale_(site.optimizer.lr_scale(*state.group)),
        out_(out) {}

  void run() {
    const UpdateTarget dense{.weights = {.offset = 0, .size = site_.flat.dense_end},
                             .gradients = site_.gradients,
                             .leaves_changes = site_.leaves_changes};
    if (!state_.dense.empty()) add_update(state_.dense, dense);
    for (const TableSlice& table : state_.tables) add_table(table);
  }

 private:
  const Parameter& parameter_of(const UpdateSlice& slice) const { return site_.model.parameters()[slice.parameter]; }

  void add_table(const TableSlice& slice) {
    const SparseTable& table = *slice.table;
    const std::span<const UpdateSlice> alone(static_cast<const UpdateSlice*>(&slice), 1);
    const Address row_gradients = site_.gradients.after(table.rows_offset);
    if (slice.only_batch_rows) {
      add_update(alone, {.weights = slice.weights, .gradients = row_gradients});
      add_scatter(table, site_.weights.after(table.rows_offset),
                  site_.weights.after(site_.flat.weight_offsets[table.parameter]));
      return;
    }
    // State and decay move every row. The whole gradient that this takes is 0 between steps, so only the batch's rows
    // are written and cleared.
    const Address whole = site_.memory.declare_floats(MemoryUse::gradients, slice.weights.size);
    const Address zeros =
        site_.memory.declare_floats(MemoryUse::gradients, element_count(site_.flat.shape_of(table, site_.model)));
    add_scatter(table, row_gradients, whole);
    add_update(alone, {.weights = slice.weights, .gradients = whole});
    add_scatter(table, zeros, whole);
  }

  void add_scatter(const SparseTable& table, Address rows, Address whole) {
    const Shape gathered = site_.flat.shape_of(table, site_.model);
    out_.add(ops::ScatterRows(), {{{gathered}, rows},
                                  {{.shape = {gathered.front()}, .dtype = DType::i32}, site_.written_ids[table.group]},
                                  {{site_.model.parameters()[table.parameter].shape}, whole}});
  }

  /// `slices` lie within `target`.
  void add_update(std::span<const UpdateSlice> slices, const UpdateTarget& target) {
    if (const auto* fused = std::get_if<FusedUpdate>(&optimizer_.update)) return add_fused(*fused, slices, target);
    for (const UpdateSlice& slice : slices) add_formula(std::get<UpdateFormula>(optimizer_.update), slice, target);
  }

  void add_fused(const FusedUpdate& fused, std::span<const UpdateSlice> slices, const UpdateTarget& target) {
    ops::UpdateScope scope{.lr_scale = lr_scale_, .leaves_changes = target.leaves_changes};
    for (const UpdateSlice& slice : slices) {
      scope.ranges.push_back(
          {.elements = {.offset = slice.weights.offset - target.weights.offset, .size = slice.weights.size},
           .state_offset = slice.state_offset,
           .weight_decay = weight_decay_of(parameter_of(slice), *state_.group)});
    }
    const TensorType flat{.shape = {target.weights.size}};
    std::vector<Operand> inputs{step_state(step_),
                                {ops::record_type<ops::UpdateEffect>(), site_.effect},
                                {flat, target.gradients},
                                {flat, site_.weights.after(target.weights.offset)}};
    for (const Address& values : state_.state) inputs.push_back({{.shape = {state_.state_elements}}, values});
    out_.add_op(fused(std::move(scope)), inputs);
  }

  // The formula runs in a skipped step too, on whatever the gradient holds. The ops that store its results do not.
  void add_formula(const UpdateFormula& formula, const UpdateSlice& slice, const UpdateTarget& target) {
    const Parameter& parameter = parameter_of(slice);
    const TensorType type{optimizer_.unit == UpdateUnit::element ? Shape{slice.weights.size} : parameter.shape};
    Graph graph;
    std::vector<BoundValue> bound;
    const auto input = [&](const Operand& operand) {
      bound.push_back({.value = graph.add_input(parameter.name, operand.type), .address = operand.address});
      return ops::Tensor(graph, bound.back().value);
    };
    const ops::Tensor step = input(step_state(step_));
    const ops::Tensor effect = input({ops::record_type<ops::UpdateEffect>(), site_.effect});
    const ops::Tensor gradient = input({type, target.gradients.after(slice.weights.offset - target.weights.offset)});
    const ops::Tensor weight = input({type, site_.weights.after(slice.weights.offset)});
    std::vector<ops::Tensor> state;
    state.reserve(state_.state.size());
    for (const Address& values : state_.state) state.push_back(input({type, values.after(slice.state_offset)}));

    const std::vector<ops::Tensor> scalars = ops::call_all(std::make_shared<ops::StepScalars>(), {step});
    UpdateTerms terms{.weight = weight,
                      .grad = gradient * scalars[1],
                      .state = state,
                      .lr = scalars[0] * lr_scale_,
                      .step = scalars[2],
                      .weight_decay = weight_decay_of(parameter, *state_.group)};
    const ops::Tensor change = formula(terms);
    for (size_t i = 0; i < state.size(); ++i) {
      const auto is_old = [&](const ops::Tensor& result) { return result.id() == state[i].id(); };
      expect(!is_old(change) && std::ranges::none_of(std::span(terms.state).subspan(i + 1), is_old),
             "no result of a formula is a state that is overwritten before it is read");
      ops::call(ops::MovingAverage(0), {step, terms.state[i], state[i]});
    }
    ops::call(ops::ComputedUpdate(slice.weights.size, target.leaves_changes), {step, effect, gradient, weight, change});
    out_.add_graph(graph, bound);
  }

  const UpdateSite& site_;
  Address step_;
  const OptimizerState::Group& state_;
  const Optimizer& optimizer_;
  double lr_scale_;
  Routine& out_;
};

void plan_statistics(const UpdateSite& site, Routine& out) {
  const FlatLayout& flat = site.flat;
  const int64_t start = flat.trained_end;
  std::vector<ops::RunningStatistic> statistics;
  for (size_t i = flat.trained; i < flat.summed.size(); ++i) {
    const Parameter& statistic = site.model.parameters()[flat.summed[i]];
    const size_t count = statistic.role == Role::batch_count ? flat.summed[i] : statistic.count;
    statistics.push_back({.elements = {.offset = flat.segments[i].offset - start, .size = flat.segments[i].size},
                          .count = flat.weight_offsets[count] - start,
                          .momentum = statistic.momentum});
  }
  if (statistics.empty()) return;
  const TensorType all{.shape = {flat.summed_end - start}};
  out.add(ops::UpdateStatistics(std::move(statistics)),
          {step_state(site.state), {all, site.gradients.after(start)}, {all, site.weights.after(start)}});
}

}  // namespace

void plan_update(const UpdateSite& site, const OptimizerState& state, Routine& out) {
  for (size_t group = 0; group < state.groups().size(); ++group) {
    GroupPlanner(site, state.groups()[group], site.group_states[group], out).run();
  }
  plan_statistics(site, out);
}

}  // namespace lockstep
