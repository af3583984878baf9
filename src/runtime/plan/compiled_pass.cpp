#include "runtime/plan/compiled_pass.hpp"

#include <algorithm>
#include <iterator>

namespace lockstep {

void* PassAddresses::of(const Binding& binding) const {
  switch (binding.role) {
    case Binding::Role::input: return inputs.at(binding.index);
    case Binding::Role::weight: return weights.at(binding.index);
    case Binding::Role::gradient: return gradients.at(binding.index);
    case Binding::Role::loss_sums: return loss_sums + binding.index;
    case Binding::Role::counts: return counts;
    case Binding::Role::whole_counts: return whole_counts;
    case Binding::Role::output: return output;
    case Binding::Role::probe_table: return probe_tables.at(binding.index);
  }
  return nullptr;
}

std::vector<void*> CompiledPass::bind(const PassAddresses& addresses) const {
  std::vector<void*> bound;
  bound.reserve(bindings.size());
  for (const Binding& binding : bindings) {
    bound.push_back(addresses.of(binding));
    expect(bound.back() != nullptr, "a pass has an address for each of its bindings");
  }
  return bound;
}

PassCompiler::PassCompiler(const ModelGraph& model) : graph_(model.graph) {
  std::vector<ValueId> inputs = model.fields;
  inputs.insert(inputs.end(), {model.keys, model.step_key});
  if (model.packed) std::ranges::copy(model.packed->all(), std::back_inserter(inputs));
  bind(Binding::Role::input, inputs);
  bind(Binding::Role::weight, model.parameters);
  if (model.whole_counts) bind(Binding::Role::whole_counts, *model.whole_counts);
}

void PassCompiler::bind(Binding::Role role, std::span<const ValueId> values) {
  values_.insert(values_.end(), values.begin(), values.end());
  for (size_t index = 0; index < values.size(); ++index) bindings_.push_back({.role = role, .index = index});
}

CompiledPass PassCompiler::compile(Backend& backend, const CompileOptions& options) const {
  CompiledPass pass{.plan = lockstep::compile(graph_, values_, backend, options), .bindings = bindings_};
  for (size_t i = 0; bindings_[i].role == Binding::Role::input; ++i) {
    pass.input_bytes.push_back(graph_.values()[values_[i]].type.bytes());
  }
  return pass;
}

}  // namespace lockstep
