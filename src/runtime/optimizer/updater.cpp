#include "runtime/optimizer/updater.hpp"

#include <algorithm>

#include "lockstep/ops/decide.hpp"
#include "lockstep/ops/pointwise.hpp"
#include "lockstep/ops/statistics.hpp"

namespace lockstep {
namespace {

// It takes (sum, term, sum), each of `elements` values.
Plan plan_addition(int64_t elements, Backend& backend) {
  const TensorType values{.shape = {elements}};
  Plan plan = plan_of(ops::Pointwise(ops::PointwiseFunction::add), {values, values}, backend);
  expect(plan.launches.front().kernel.may_overwrite_input, "an addition works in place");
  return plan;
}

}  // namespace

Updater::Updater(Resources& resources, const TrainingBuffers& buffers, const OptimizerState& moments)
    : resources_(resources),
      flat_(resources.plans.flat),
      buffers_(buffers),
      moments_(moments),
      backend_(*resources.device.backend) {
  plan_squares();
  plan_decision();
  for (size_t run = 0; run < moments.runs().size(); ++run)
    plan_update(moments.runs()[run], &buffers.records.effects[run]);
  for (const SparseTable& table : flat_.tables) {
    const Parameter& parameter = resources.model.parameters()[table.parameter];
    if (parameter.role == Role::frozen || !moves_only_touched_rows(resources.workload.rule, parameter)) continue;
    plan_scatter(table, floats_in(*resources.weights) + table.rows_offset, resources.weight(table.parameter));
  }
  plan_averages();
  plan_following();

  size_t scratch_bytes = 0;
  for (const Work& work : work_) scratch_bytes = std::max(scratch_bytes, work.plan.scratch_bytes);
  scratch_ = backend_.allocate(scratch_bytes);
  for (const Work& work : work_) work.program->add(work.plan, work.bound, scratch_->data());
}

void Updater::plan_squares() {
  std::vector<ops::Segment> segments = flat_.segments;
  const Sharding slices = buffers_.is_sliced() ? resources_.sharding : Sharding{};
  for (const Bucket& bucket : flat_.buckets) {
    const ops::Segment mine = part_of(bucket.slice, slices.rank, slices.ranks);
    for (const size_t tensor : bucket.parameters) segments[tensor] = overlap(segments[tensor], mine);
  }
  work_.push_back({&measuring_,
                   plan_of(ops::SumSquares(segments), {flat_.summed_type()}, backend_),
                   {buffers_.gradients->data(), buffers_.records.squares.data()}});
}

void Updater::plan_decision() {
  const Workload& workload = resources_.workload;
  const Records& records = buffers_.records;
  std::vector<TensorType> evidence{ops::record_type<ops::StepControl>(),
                                   ops::records_type<ops::LossSums>(std::ssize(records.tallies)),
                                   {.shape = {std::ssize(records.squares)}, .dtype = DType::f64},
                                   ops::record_type<ops::StepState>()};
  if (workload.reproducible) evidence.push_back(ops::records_type<ops::FixedPointRange>(std::ssize(records.ranges)));
  const ops::DecisionRule rule{.clip_grad_norm = workload.clip_grad_norm,
                               .beta1 = workload.rule.beta1,
                               .beta2 = workload.rule.beta2,
                               .statistics = static_cast<int64_t>(flat_.summed.size() - flat_.trained)};
  ops::StepControl* control = resources_.plans.input.header(resources_.feeder.on_device()).control;
  work_.push_back({&updating_,
                   plan_of(ops::Decide(rule), evidence, backend_),
                   {control, records.tallies.data(), records.squares.data(), records.state, records.ranges.data()}});
}

void Updater::plan_update(const UpdatedRun& run, ops::UpdateEffect* effect) {
  const auto plan_with = [&](float* gradients) {
    const ops::UpdateRule& rule = resources_.workload.rule;
    std::vector<TensorType> types(3 + rule.moments(), {.shape = {run.weights.size}});
    types.front() = ops::record_type<ops::StepState>();
    std::vector<void*> bound{buffers_.records.state, gradients, floats_in(*resources_.weights) + run.weights.offset};
    moments_.bind(run, bound);
    bound.push_back(effect);
    const bool is_followed = buffers_.is_sliced() && run.weights.offset < flat_.dense_end;
    work_.push_back({&updating_, plan_of(ops::Update(rule, undecayed_in(run), is_followed), types, backend_), bound});
  };
  if (run.table == nullptr) return plan_with(floats_in(*buffers_.gradients) + run.weights.offset);

  // OptimizerState and decay move every row. The whole gradient that this takes is 0 between steps, so only the touched
  // rows are written and cleared.
  const auto zeros = [&](const Shape& shape) {
    return floats_in(*table_memory_.emplace_back(backend_.allocate(TensorType{shape}.bytes())));
  };
  float* whole = zeros({run.weights.size});
  plan_scatter(*run.table, floats_in(*buffers_.gradients) + run.table->rows_offset, whole);
  plan_with(whole);
  plan_scatter(*run.table, zeros(flat_.shape_of(*run.table, resources_.model)), whole);
}

void Updater::plan_scatter(const SparseTable& table, float* rows, float* whole) {
  const Shape small = flat_.shape_of(table, resources_.model);
  const std::vector<TensorType> types{
      {small}, {.shape = {small.front()}, .dtype = DType::i32}, {resources_.model.parameters()[table.parameter].shape}};
  int32_t* ids = resources_.plans.input.row_ids(resources_.feeder.on_device(), table.group).written;
  work_.push_back({&updating_, plan_of(ops::ScatterRows(), types, backend_), {rows, ids, whole}});
}

void Updater::plan_averages() {
  const int64_t start = flat_.trained_end;
  std::vector<ops::Average> averages;
  for (size_t i = flat_.trained; i < flat_.summed.size(); ++i) {
    const Parameter& statistic = resources_.model.parameters()[flat_.summed[i]];
    const size_t count = statistic.role == Role::batch_count ? flat_.summed[i] : statistic.count;
    averages.push_back({.elements = {.offset = flat_.segments[i].offset - start, .size = flat_.segments[i].size},
                        .count = flat_.weight_offsets[count] - start,
                        .momentum = statistic.momentum});
  }
  if (averages.empty()) return;
  const TensorType all{.shape = {flat_.summed_end - start}};
  work_.push_back(
      {&updating_,
       plan_of(ops::MoveAverages(averages), {ops::record_type<ops::StepState>(), all, all}, backend_),
       {buffers_.records.state, floats_in(*buffers_.gradients) + start, floats_in(*resources_.weights) + start}});
}

void Updater::plan_following() {
  const auto ranks = static_cast<int>(buffers_.peers.size());
  for (const Bucket& bucket : flat_.buckets) {
    for (int rank = 0; rank < ranks && bucket.slice.offset < flat_.dense_end; ++rank) {
      const ops::Segment theirs = part_of(bucket.slice, rank, ranks);
      if (rank == resources_.sharding.rank || theirs.size == 0) continue;
      float* weights = floats_in(*resources_.weights) + theirs.offset;
      work_.push_back({&following_,
                       plan_addition(theirs.size, backend_),
                       {weights, buffers_.peers[rank] + (theirs.offset * sizeof(float)), weights}});
    }
  }
}

std::vector<ops::Segment> Updater::undecayed_in(const UpdatedRun& run) const {
  std::vector<ops::Segment> exempt;
  for (size_t i = 0; i < flat_.trained; ++i) {
    if (resources_.model.parameters()[flat_.summed[i]].decays) continue;
    if (run.table != nullptr && run.table->parameter == flat_.summed[i])
      return {{.offset = 0, .size = run.weights.size}};
    const ops::Segment within = overlap(flat_.segments[i], run.weights);
    if (within.size > 0) exempt.push_back({.offset = within.offset - run.weights.offset, .size = within.size});
  }
  std::ranges::sort(exempt, {}, &ops::Segment::offset);
  return exempt;
}

}  // namespace lockstep
