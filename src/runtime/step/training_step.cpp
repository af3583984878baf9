#include "runtime/step/training_step.hpp"

#include <utility>

#include "lockstep/ops/decide_descents.hpp"
#include "lockstep/ops/embedding.hpp"
#include "runtime/optimizer/updater.hpp"

namespace lockstep {

TrainingStep::TrainingStep(const Replica& replica, MakeExchange make_exchange, MemoryPlan& memory)
    : replica_(replica),
      exchange_(make_exchange(replica, memory)),
      optimizer_state_(replica.model, replica.flat, replica.workload.optimizer, exchange_->owned(), memory) {}

Program TrainingStep::build(const Variant& variant, World& world, Communicator& communicator,
                            Clock::duration& waited) const {
  StepShape shape{.micro_batches = sizes().choices(variant.global_samples),
                  .sizes = variant.sizes,
                  .repeated = variant.repeated,
                  .loss_slots = exchange_->loss_slots(replica_.topology.rank, variant.global_samples),
                  .fault = variant.fault};
  if (!shape.micro_batches.empty()) {
    PassSize last = variant.size;
    last.samples = shape.micro_batches.back().front().samples;
    shape.micro_batches.back() = {last};
  }
  StepBuilder step({.replica = replica_, .passes = *passes_, .checks = checks_, .exchange = *exchange_, .world = world},
                   std::move(shape), communicator, waited);
  step.add_copy(exchange_->records().get(), passes_->input().buffer.get(), exchange_->record_layout().fresh_bytes());
  step.add(gathers_);
  counts_.add_to(step, variant.global_samples);
  exchange_->add_gradients(step);
  if (replica_.topology.hosts > 1) step.flag_if_cut_short();
  step.add(update_);
  if (const RecordLayout& layout = exchange_->record_layout(); layout.own_effect.count > 0) {
    const Address records = exchange_->records();
    step.add_copy(layout.own_effect.in(records).get(), layout.effect.in(records).get(), sizeof(ops::UpdateEffect));
  }
  exchange_->add_after_update(step);
  step.add(averaging_);
  return std::move(step).finish();
}

CompiledPasses::StepOptions TrainingStep::pass_options() const {
  return {.header_bytes = exchange_->record_layout().fresh_bytes(),
          .accumulates_in_place = exchange_->accumulates_in_place()};
}

void TrainingStep::compile(const CompiledPasses& passes, Backend& backend, MemoryPlan& memory) {
  passes_ = &passes;
  const Address beside_passes = memory.declare(MemoryUse::activations, 0);
  if (replica_.workload.bf16_gradients && !backend.is_host()) exchange_->declare_narrowed_gradients(memory);
  exchange_->compile(backend, beside_passes);
  if (replica_.workload.flag_nonfinite_ranks && replica_.topology.ranks > 1) {
    checks_ = FiniteChecks(replica_.flat, exchange_->gradients(), backend, beside_passes);
  }

  gathers_ = Routine(backend, passes.scratch());
  plan_gathers();
  if (passes.counts_in_training()) counts_ = BatchCounts(replica_, passes, backend, memory);

  update_ = Routine(backend, passes.scratch());
  plan_decision();
  const RecordLayout& layout = exchange_->record_layout();
  UpdateSite site{.model = replica_.model,
                  .flat = replica_.flat,
                  .optimizer = replica_.workload.optimizer,
                  .memory = memory,
                  .weights = replica_.weights,
                  .gradients = exchange_->gradients(),
                  .state = layout.state.in(exchange_->records()),
                  .effect = layout.effect.in(exchange_->records()),
                  .leaves_changes = exchange_->shards_optimizer()};
  for (size_t group = 0; group < replica_.flat.groups.size(); ++group) {
    site.written_ids.push_back(passes.input().buffer.after<std::byte>(passes.input().layout.written_ids(group)));
  }
  for (const OptimizerState::Group& group : optimizer_state_.groups()) {
    const size_t descent = group.parameters.empty() ? 0 : replica_.descents.of(group.parameters.front());
    site.group_states.push_back(layout.state_of(descent, exchange_->records()));
  }
  plan_update(site, optimizer_state_, update_);

  averaging_ = Routine(backend, passes.scratch());
  replica_.average.plan_update(site.state, averaging_);
}

void TrainingStep::plan_gathers() {
  const InputMemory& input = passes_->input();
  for (const SparseTable& table : replica_.flat.tables) {
    const Operand ids{{.shape = {replica_.flat.groups[table.group].rows}, .dtype = DType::i32},
                      input.buffer.after<std::byte>(input.layout.read_ids(table.group))};
    const Operand whole{{replica_.model.parameters()[table.parameter].shape}, replica_.weight(table.parameter)};
    gathers_.add(ops::Embedding(), {ids, whole}, {replica_.weights.after(table.rows_offset)});
  }
}

void TrainingStep::plan_decision() {
  const Workload& workload = replica_.workload;
  const RecordLayout& layout = exchange_->record_layout();
  const Address records = exchange_->records();
  const auto length = [](const auto& array) { return static_cast<int64_t>(array.count); };
  std::vector<Operand> evidence{
      {ops::record_type<ops::StepControl>(), layout.control.in(records)},
      {ops::records_type<ops::LossSums>(length(layout.loss_sums)), layout.loss_sums.in(records)},
      {{.shape = {length(layout.squares)}, .dtype = DType::f64}, layout.squares.in(records)},
      {ops::record_type<ops::StepState>(), layout.state.in(records)}};
  const int64_t descents = length(layout.descent_states);
  if (descents > 0) {
    evidence.push_back({ops::records_type<ops::StepState>(descents), layout.descent_states.in(records)});
    evidence.push_back({ops::records_type<ops::DescentControl>(descents), layout.descent_controls.in(records)});
    evidence.push_back({{.shape = {length(layout.descent_of)}, .dtype = DType::f64}, layout.descent_of.in(records)});
  }
  if (layout.ranges.count > 0) {
    evidence.push_back({ops::records_type<ops::FixedPointRange>(length(layout.ranges)), layout.ranges.in(records)});
  }
  if (descents > 0) {
    return update_.add(ops::DecideDescents(workload.clip_grad_norm, static_cast<int64_t>(layout.losses)), evidence);
  }
  update_.add(ops::Decide({.clip_grad_norm = workload.clip_grad_norm,
                           .statistics = static_cast<int64_t>(replica_.flat.summed.size() - replica_.flat.trained)}),
              evidence);
}

}  // namespace lockstep
