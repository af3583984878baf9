#include "runtime/inspect/probe_plan.hpp"

#include <algorithm>

#include "lockstep/ops/statistics.hpp"
#include "lockstep/ops/tensor.hpp"
#include "runtime/plan/graph_copy.hpp"
#include "runtime/plan/micro_batches.hpp"
#include "runtime/plan/step_sizes.hpp"

namespace lockstep {
namespace {

struct ProbeGraph {
  ModelGraph model;
  std::vector<Activation> sources;
  std::vector<ValueId> tables;  // For each of them.
};

// Running statistics trail the weights, so with them a unit may seem dead that training finds alive.
ModelGraph forward_graph(const Model& model, const PassSize& size) {
  if (std::ranges::count(model.parameters(), Role::running_statistic, &Parameter::role) == 0) {
    // An evaluation's output is only the first piece of a large vocabulary's scores.
    return model.build(size, model.objective().traits().scores_tokens ? Pass::evaluate : Pass::predict);
  }
  ModelGraph training = model.build(size, Pass::train);
  ValueId last = training.output;
  for (const Activation& activation : training.activations) last = std::max(last, activation.input);
  training.graph = copy_of(training.graph, {.last_computed = last});
  return training;
}

ValueId with_units_in_place(Graph& graph, const Activation& source) {
  const ops::Tensor x(graph, source.input);
  if (x.dim() == 1) return unsqueeze(x, 1).id();
  if (!source.unit_axis) return source.input;
  const Shape shape = x.shape();
  const auto units = shape.begin() + static_cast<int64_t>(x.axis(*source.unit_axis));
  const int64_t before = element_count(Shape(shape.begin(), units));
  return reshape(x, units + 1 == shape.end() ? Shape{before, *units} : Shape{before, *units, -1, 1}).id();
}

ProbeGraph probe_graph(const Model& model, const PassSize& size) {
  ProbeGraph probe{.model = forward_graph(model, size)};
  probe.sources = probe.model.activations;
  if (model.has_prediction()) probe.sources.push_back({.input = probe.model.output});
  for (const Activation& source : probe.sources) {
    const ValueId units = with_units_in_place(probe.model.graph, source);
    probe.tables.push_back(probe.model.graph.add(ops::UnitStatistics(source.live.above, source.live.below), {units}));
  }
  return probe;
}

}  // namespace

ProbeLayout lay_out_probe(const Model& model) {
  const ProbeGraph probe = probe_graph(model, {.samples = 1});
  ProbeLayout layout;
  for (size_t i = 0; i < probe.tables.size(); ++i) {
    const Activation& source = probe.sources[i];
    const int64_t units = probe.model.graph.shape(probe.tables[i]).front();
    layout.tables.push_back({.layer = source.layer, .type = source.type, .offset = layout.bytes, .units = units});
    layout.bytes += round_up(units * sizeof(ops::UnitSummary), buffer_alignment);
  }
  return layout;
}

std::vector<SampleLength> probed_lengths(std::span<const SampleLength> samples) {
  constexpr int64_t most_targets = 16;
  std::vector<SampleLength> probed(samples.begin(), samples.end());
  for (SampleLength& sample : probed) sample.targets = std::min(sample.targets, most_targets);
  return probed;
}

std::vector<PassSize> probe_sizes(const Replica& replica) {
  const Workload& workload = replica.workload;
  std::vector<SampleLength> lengths;
  if (replica.model.sample().is_uneven()) {
    const Sampler in_order(
        {.samples = workload.probe_samples, .global_batch = workload.probe_samples, .shuffle = false});
    Dealer dealer(in_order, workload.probe_lengths, replica.sharding().dealing);
    dealer.deal(1);
    lengths = probed_lengths(dealer.lengths());
  }
  const Shard shard = shard_of(workload.probe_samples, replica.sharding());
  std::vector<PassSize> sizes;
  for (const Shard& part : forward_parts(workload, shard.count)) {
    sizes.push_back(lengths.empty()
                        ? PassSize{.samples = part.count}
                        : exact_size(std::span(lengths).subspan(shard.first + part.first, part.count), replica.model));
  }
  return sizes;
}

CompiledProbe compile_probe(const Model& model, const PassSize& size, Backend& backend) {
  const ProbeGraph probe = probe_graph(model, size);
  const Graph& graph = probe.model.graph;
  PassCompiler compiler(probe.model);
  compiler.bind(Binding::Role::probe_table, probe.tables);
  CompiledProbe compiled{.pass = compiler.compile(backend)};
  for (size_t i = 0; i < probe.tables.size(); ++i) {
    compiled.values.push_back(element_count(graph.shape(probe.sources[i].input)) /
                              graph.shape(probe.tables[i]).front());
  }
  return compiled;
}

}  // namespace lockstep
