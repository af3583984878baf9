#include "runtime/plan/compiled_passes.hpp"

#include <algorithm>

#include "lockstep/ops/statistics.hpp"
#include "lockstep/ops/tensor.hpp"
#include "runtime/plan/micro_batches.hpp"

namespace lockstep {
namespace {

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

void CompiledPasses::make_room(const PassSize& size, const CompiledPass& pass) {
  most_samples_ = std::max(most_samples_, size.samples);
  scratch_.reserve(pass.plan.scratch_bytes);
  std::vector<size_t>& arrays = input_.layout.array_bytes;
  arrays.resize(pass.input_bytes.size());
  std::ranges::transform(arrays, pass.input_bytes, arrays.begin(), std::ranges::max);
}

template <typename Compile>
void CompiledPasses::cover(std::span<const PassSize> sizes, BySize& by_size, const Compile& compile_size) {
  for (const PassSize& size : sizes) {
    if (!by_size.contains(size)) make_room(size, by_size.emplace(size, compile_size(size)).first->second);
  }
}

CompiledPasses::CompiledPasses(const Replica& replica, const StepOptions& step, Backend& backend, MemoryPlan& memory)
    : replica_(replica),
      accumulates_in_place_(step.accumulates_in_place),
      scratch_(memory.declare(MemoryUse::activations, 0)),
      results_(memory.declare(MemoryUse::activations, replica.model.loss_names().size() * sizeof(ops::LossSums))),
      outputs_(memory.declare(MemoryUse::activations, 0)),
      counts_(declare_counts(replica.model, memory)),
      whole_counts_(declare_counts(replica.model, memory)),
      step_sizes_(replica, backend.is_host()),
      evaluation_sizes_(forward_sizes(replica, replica.workload.eval_samples, replica.workload.eval_lengths)),
      prediction_sizes_(forward_sizes(replica, replica.workload.predict_samples, replica.workload.predict_lengths)),
      audited_(audited_shares(replica, step.accumulates_in_place)) {
  const Workload& workload = replica.workload;
  input_.layout.header_bytes = step.header_bytes;
  for (const IdGroup& group : replica.flat.groups) input_.layout.group_rows.push_back(group.rows);

  cover_training(backend);
  cover_forward(workload.eval_samples, evaluation_sizes_, Pass::evaluate, backend);
  cover_forward(workload.predict_samples, prediction_sizes_, Pass::predict, backend);
  if (workload.probe_samples > 0) cover_probe(backend);
  input_ = declare_input(input_.layout, backend, memory);
}

PassSize CompiledPasses::forward_size(const Batch& samples, Pass pass) const {
  return (pass == Pass::predict ? prediction_sizes_ : evaluation_sizes_).fit(room_for(samples, replica_.model));
}

bool CompiledPasses::needs_cleared_gradients() const {
  return accumulates_in_place_ && input_.layout.slots > 1 && replica_.model.sample().is_uneven();
}

bool CompiledPasses::accumulates(size_t micro_batch) const {
  return micro_batch > 0 ? accumulates_in_place_ : needs_cleared_gradients();
}

const CompiledPass& CompiledPasses::training(const PassSize& size, size_t micro_batch) const {
  return (accumulates(micro_batch) ? accumulating_ : overwriting_).at(size);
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
  PassAddresses places{.loss_sums = results_.get<ops::LossSums>(),
                       .counts = counts_.get(),
                       .whole_counts = whole_counts_.get(),
                       .output = outputs_.get()};
  for (size_t array = 0; array < input_.layout.array_bytes.size(); ++array) {
    places.inputs.push_back(input + input_.layout.array(slot, array));
  }
  for (const int64_t offset : replica_.flat.weight_offsets)
    places.weights.push_back(replica_.weights.after(offset).get());
  for (const ProbeTable& table : probe_.tables) places.probe_tables.push_back(results_.get() + table.offset);
  return places;
}

PassAddresses CompiledPasses::training_addresses(size_t slot, Address gradients) const {
  PassAddresses places = addresses(slot);
  for (const SparseTable& table : replica_.flat.tables) {
    places.weights[table.parameter] = replica_.weights.after(table.rows_offset).get();
  }
  for (const ops::Segment& tensor : replica_.flat.segments)
    places.gradients.push_back(gradients.after(tensor.offset).get());
  return places;
}

void CompiledPasses::cover_training(Backend& backend) {
  const Workload& workload = replica_.workload;
  std::vector<std::vector<std::vector<PassSize>>> steps;
  for (const int64_t global : global_batch_sizes(workload.train_samples, workload.global_batch)) {
    steps.push_back(step_sizes_.choices(global));
    input_.layout.slots = std::max(input_.layout.slots, steps.back().size());
  }
  const bool splits = workload.reproducible || replica_.topology.ranks > 1 || input_.layout.slots > 1;
  counts_in_training_ = splits && replica_.model.batch_counts(Pass::train) > 0;
  for (const auto& micro_batches : steps) {
    for (size_t index = 0; index < micro_batches.size(); ++index) {
      if (counts_in_training_) {
        cover(micro_batches[index], training_counts_,
              [&](const PassSize& size) { return compile_counting(size, Pass::train, backend); });
      }
      cover_micro_batch(micro_batches[index], index, backend);
    }
  }
  for (const AuditedShare& share : audited_) {
    for (size_t index = 0; index < share.size(); ++index) {
      cover_micro_batch(step_sizes_.choices(workload.full_batch(), share[index].count), index, backend);
    }
  }
}

void CompiledPasses::cover_micro_batch(std::span<const PassSize> sizes, size_t micro_batch, Backend& backend) {
  cover(sizes, accumulates(micro_batch) ? accumulating_ : overwriting_,
        [&](const PassSize& size) { return compile_training(size, micro_batch, backend); });
}

void CompiledPasses::cover_forward(int64_t samples, const PassSizes& sizes, Pass pass, Backend& backend) {
  for (const int64_t global : global_batch_sizes(samples, replica_.workload.global_batch)) {
    for (const Shard& part : forward_parts(replica_.workload, shard_of(global, replica_.sharding()).count)) {
      const std::vector<PassSize> choices = sizes.for_samples(part.count);
      cover(choices, pass == Pass::predict ? prediction_ : evaluation_,
            [&](const PassSize& size) { return compile_forward(size, pass, backend); });
      if (replica_.model.batch_counts(pass) == 0) continue;
      cover(choices, evaluation_counts_, [&](const PassSize& size) { return compile_counting(size, pass, backend); });
    }
  }
}

void CompiledPasses::cover_probe(Backend& backend) {
  probe_ = lay_out_probe(replica_.model);
  results_.reserve(probe_.bytes);
  for (const PassSize& size : probe_sizes(replica_)) {
    if (probing_.contains(size)) continue;
    make_room(size, probing_.emplace(size, compile_probe(replica_.model, size, backend)).first->second.pass);
  }
}

CompiledPass CompiledPasses::compile_training(const PassSize& size, size_t micro_batch, Backend& backend) const {
  const Model& fitted = replica_.model;
  fitted.check_batch(size.samples);
  ModelGraph model = counts_in_training_ ? fitted.build_part(size, Pass::train) : fitted.build(size, Pass::train);
  use_gathered_rows(model, replica_.flat.groups);
  const std::vector<ValueId> gradients = summed_values(fitted, model, replica_.flat);
  PassCompiler compiler(model);
  compiler.bind(Binding::Role::loss_sums, add_loss_sums(model));
  compiler.bind(Binding::Role::gradient, gradients);
  CompileOptions options;
  // For a step of one micro-batch, keeping the weights' copies throughout would only cost memory.
  if (input_.layout.slots > 1) options.constants = model.parameters;
  if (accumulates(micro_batch)) options.accumulated = gradients;
  return compiler.compile(backend, options);
}

CompiledPass CompiledPasses::compile_counting(const PassSize& size, Pass pass, Backend& backend) const {
  ModelGraph model = replica_.model.build_part(size, pass);
  if (pass == Pass::train) use_gathered_rows(model, replica_.flat.groups);
  const ops::Tensor counts = cat(ops::tensors_of(model.graph, model.counts), 0);
  PassCompiler compiler(model);
  compiler.bind(Binding::Role::counts, counts.id());
  return compiler.compile(backend);
}

CompiledPass CompiledPasses::compile_forward(const PassSize& size, Pass pass, Backend& backend) const {
  replica_.model.check_batch(size.samples);
  ModelGraph model = replica_.model.build_part(size, pass);
  PassCompiler compiler(model);
  if (pass == Pass::evaluate) compiler.bind(Binding::Role::loss_sums, add_loss_sums(model));
  if (pass == Pass::predict || replica_.model.objective().metrics_read_outputs()) {
    compiler.bind(Binding::Role::output, model.output);
    outputs_.reserve(model.graph.values()[model.output].type.bytes());
  }
  return compiler.compile(backend);
}

}  // namespace lockstep
