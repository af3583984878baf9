#include "runtime/inspect/probe_plan.hpp"

#include <algorithm>

#include "lockstep/ops/statistics.hpp"
#include "runtime/plan/graph_copy.hpp"

namespace lockstep {
namespace {

struct ProbeGraph {
  ModelGraph model;
  std::vector<Activation> sources;
  std::vector<ValueId> tables;  // For each of them.
};

// Running statistics trail the weights, so with them a unit may seem dead that training finds alive.
ModelGraph forward_graph(const Model& model, int64_t samples) {
  if (std::ranges::count(model.parameters(), Role::running_statistic, &Parameter::role) == 0) {
    return model.build(samples, Pass::predict);
  }
  ModelGraph training = model.build(samples, Pass::train);
  training.graph = copy_of(training.graph, {.last_computed = training.output});
  return training;
}

ProbeGraph probe_graph(const Model& model, int64_t samples) {
  ProbeGraph probe{.model = forward_graph(model, samples)};
  probe.sources = probe.model.activations;
  probe.sources.push_back({.input = probe.model.output});
  for (const Activation& source : probe.sources) {
    probe.tables.push_back(
        probe.model.graph.add(ops::UnitStatistics(source.live.above, source.live.below), {source.input}));
  }
  return probe;
}

}  // namespace

ProbeLayout lay_out_probe(const Model& model) {
  const ProbeGraph probe = probe_graph(model, 1);
  ProbeLayout layout;
  for (size_t i = 0; i < probe.tables.size(); ++i) {
    const Activation& source = probe.sources[i];
    const int64_t units = probe.model.graph.shape(probe.tables[i]).front();
    layout.tables.push_back({.layer = source.layer,
                             .type = source.type,
                             .offset = layout.bytes,
                             .units = units,
                             .values_per_sample = element_count(probe.model.graph.shape(source.input)) / units});
    layout.bytes += round_up(units * sizeof(ops::UnitSummary), buffer_alignment);
  }
  return layout;
}

CompiledPass compile_probe(const Model& model, int64_t samples, Backend& backend) {
  const ProbeGraph probe = probe_graph(model, samples);
  PassCompiler compiler(probe.model);
  compiler.bind(Binding::Role::probe_table, probe.tables);
  return compiler.compile(backend);
}

}  // namespace lockstep
