#include "runtime/plan/compiled_passes.hpp"

#include <algorithm>
#include <set>

#include "lockstep/ops/statistics.hpp"
#include "lockstep/ops/tensor.hpp"
#include "runtime/plan/micro_batches.hpp"

namespace lockstep {
namespace {

// An epoch has full batches, and perhaps a short last one.
std::set<int64_t> global_batch_sizes(int64_t samples, int64_t global_batch) {
  return {std::min(samples, global_batch), samples % global_batch};
}

Address declare_counts(const Model& model, MemoryPlan& memory) {
  return memory.declare_floats(MemoryUse::activations,
                               std::max(model.batch_counts(Pass::train), model.batch_counts(Pass::evaluate)));
}

std::vector<ValueId> add_loss_sums(ModelGraph& model) {
  std::vector<ValueId> sums;
  for (const ValueId terms : model.loss_terms) {
    sums.push_back(model.graph.add_input("loss_sums", ops::record_type<ops::LossSums>()));
    model.graph.add(ops::AddToLossSums(), {terms, sums.back()});
  }
  return sums;
}

}  // namespace

template <typename Compile>
void CompiledPasses::cover(std::span<const Shard> parts, BySize& by_size, const Compile& compile_size) {
  for (const Shard& part : parts) {
    input_.layout.slot_samples = std::max(input_.layout.slot_samples, static_cast<size_t>(part.count));
    if (by_size.contains(part.count)) continue;
    scratch_.reserve(by_size.emplace(part.count, compile_size(part.count)).first->second.plan.scratch_bytes);
  }
}

CompiledPasses::CompiledPasses(const Replica& replica, const StepOptions& step, Backend& backend, MemoryPlan& memory)
    : replica_(replica),
      accumulates_in_place_(step.accumulates_in_place),
      scratch_(memory.declare(MemoryUse::activations, 0)),
      results_(memory.declare(MemoryUse::activations, replica.model.loss_names().size() * sizeof(ops::LossSums))),
      outputs_(memory.declare(MemoryUse::activations, 0)),
      counts_(declare_counts(replica.model, memory)),
      whole_counts_(declare_counts(replica.model, memory)) {
  const Workload& workload = replica.workload;
  input_.layout.header_bytes = step.header_bytes;
  for (const IdGroup& group : replica.flat.groups) input_.layout.group_rows.push_back(group.rows);
  for (const Field& field : replica.model.sample().fields) input_.layout.field_bytes.push_back(field.type.bytes());

  cover_training(backend);
  cover_forward(workload.eval_samples, evaluation_, Pass::evaluate, backend);
  cover_forward(workload.predict_samples, prediction_, Pass::predict, backend);
  if (workload.probe_samples > 0) {
    probe_ = lay_out_probe(replica.model);
    results_.reserve(probe_.bytes);
    cover(forward_parts(workload, shard_of(workload.probe_samples, replica.sharding()).count), probing_,
          [&](int64_t size) { return compile_probe(replica.model, size, backend); });
  }
  input_ = declare_input(input_.layout, backend, memory);
}

const CompiledPass& CompiledPasses::training(int64_t samples, size_t micro_batch) const {
  return (micro_batch > 0 && accumulates_in_place_ ? accumulating_ : overwriting_).at(samples);
}

std::vector<const Plan*> CompiledPasses::frequent_plans() const {
  std::vector<const Plan*> plans;
  for (const BySize* by_size : {&overwriting_, &accumulating_, &evaluation_}) {
    for (const auto& [size, pass] : *by_size) plans.push_back(&pass.plan);
  }
  return plans;
}

PassAddresses CompiledPasses::addresses(size_t slot) const {
  std::byte* const input = input_.buffer.get();
  PassAddresses places{.keys = input + input_.layout.keys(slot),
                       .step_key = input + input_.layout.step_key(slot),
                       .loss_sums = results_.get<ops::LossSums>(),
                       .counts = counts_.get(),
                       .whole_counts = whole_counts_.get(),
                       .output = outputs_.get()};
  for (size_t field = 0; field < input_.layout.field_bytes.size(); ++field) {
    places.fields.push_back(input + input_.layout.field(slot, field));
  }
  for (const int64_t offset : replica_.flat.weight_offsets)
    places.weights.push_back(replica_.weights.after(offset).get());
  for (const ProbeTable& table : probe_.tables) places.probe_tables.push_back(results_.get() + table.offset);
  return places;
}

void CompiledPasses::cover_training(Backend& backend) {
  const Workload& workload = replica_.workload;
  std::vector<std::vector<Shard>> steps;
  for (const int64_t global : global_batch_sizes(workload.train_samples, workload.global_batch)) {
    steps.push_back(training_parts(workload, shard_of(global, replica_.sharding()).count));
    input_.layout.slots = std::max(input_.layout.slots, steps.back().size());
  }
  const bool splits = workload.reproducible || replica_.topology.ranks > 1 || input_.layout.slots > 1;
  counts_in_training_ = splits && replica_.model.batch_counts(Pass::train) > 0;
  for (const std::span<const Shard> parts : steps) {
    if (counts_in_training_) {
      cover(parts, training_counts_, [&](int64_t size) { return compile_counting(size, Pass::train, backend); });
    }
    const size_t overwriting = accumulates_in_place_ ? std::min<size_t>(parts.size(), 1) : parts.size();
    cover(parts.first(overwriting), overwriting_, [&](int64_t size) { return compile_training(size, false, backend); });
    cover(parts.subspan(overwriting), accumulating_,
          [&](int64_t size) { return compile_training(size, true, backend); });
  }
}

void CompiledPasses::cover_forward(int64_t samples, BySize& by_size, Pass pass, Backend& backend) {
  for (const int64_t global : global_batch_sizes(samples, replica_.workload.global_batch)) {
    const std::vector<Shard> parts = forward_parts(replica_.workload, shard_of(global, replica_.sharding()).count);
    cover(parts, by_size, [&](int64_t size) { return compile_forward(size, pass, backend); });
    if (replica_.model.batch_counts(pass) == 0) continue;
    cover(parts, evaluation_counts_, [&](int64_t size) { return compile_counting(size, pass, backend); });
  }
}

CompiledPass CompiledPasses::compile_training(int64_t size, bool accumulates, Backend& backend) const {
  const Model& fitted = replica_.model;
  fitted.check_batch(size);
  ModelGraph model =
      counts_in_training_ ? fitted.build_part({.samples = size}, Pass::train) : fitted.build(size, Pass::train);
  use_gathered_rows(model, replica_.flat.groups);
  const std::vector<ValueId> gradients = summed_values(fitted, model, replica_.flat);
  PassCompiler compiler(model);
  compiler.bind(Binding::Role::loss_sums, add_loss_sums(model));
  compiler.bind(Binding::Role::gradient, gradients);
  CompileOptions options;
  // For a step of one micro-batch, keeping the weights' copies throughout would only cost memory.
  if (input_.layout.slots > 1) options.constants = model.parameters;
  if (accumulates) options.accumulated = gradients;
  return compiler.compile(backend, options);
}

CompiledPass CompiledPasses::compile_counting(int64_t size, Pass pass, Backend& backend) const {
  ModelGraph model = replica_.model.build_part({.samples = size}, pass);
  if (pass == Pass::train) use_gathered_rows(model, replica_.flat.groups);
  const ops::Tensor counts = cat(ops::tensors_of(model.graph, model.counts), 0);
  PassCompiler compiler(model);
  compiler.bind(Binding::Role::counts, counts.id());
  return compiler.compile(backend);
}

CompiledPass CompiledPasses::compile_forward(int64_t size, Pass pass, Backend& backend) const {
  replica_.model.check_batch(size);
  ModelGraph model = replica_.model.build_part({.samples = size}, pass);
  PassCompiler compiler(model);
  if (pass == Pass::evaluate) compiler.bind(Binding::Role::loss_sums, add_loss_sums(model));
  if (pass == Pass::predict || replica_.model.objective().metrics_read_outputs()) {
    compiler.bind(Binding::Role::output, model.output);
    outputs_.reserve(model.graph.values()[model.output].type.bytes());
  }
  return compiler.compile(backend);
}

}  // namespace lockstep
