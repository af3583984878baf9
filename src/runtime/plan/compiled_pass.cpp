#include "runtime/plan/compiled_pass.hpp"

namespace lockstep {

void* PassAddresses::of(const Binding& binding) const {
  switch (binding.role) {
    case Binding::Role::field: return fields.at(binding.index);
    case Binding::Role::keys: return keys;
    case Binding::Role::step_key: return step_key;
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
  bind(Binding::Role::field, model.fields);
  bind(Binding::Role::keys, model.keys);
  bind(Binding::Role::step_key, model.step_key);
  bind(Binding::Role::weight, model.parameters);
  if (model.whole_counts) bind(Binding::Role::whole_counts, *model.whole_counts);
}

void PassCompiler::bind(Binding::Role role, std::span<const ValueId> values) {
  values_.insert(values_.end(), values.begin(), values.end());
  for (size_t index = 0; index < values.size(); ++index) bindings_.push_back({.role = role, .index = index});
}

CompiledPass PassCompiler::compile(Backend& backend, const CompileOptions& options) const {
  return {.plan = lockstep::compile(graph_, values_, backend, options), .bindings = bindings_};
}

}  // namespace lockstep
