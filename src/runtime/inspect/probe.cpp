#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "lockstep/ops/statistics.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "runtime/inference/forward_runner.hpp"

namespace lockstep {
namespace {

/// Merging these is exact, so the result does not depend on how the samples were dealt.
struct UnitTotal {
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();
  int64_t live = 0;
  int64_t values = 0;

  void merge(const UnitTotal& other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    live += other.live;
    values += other.values;
  }
};

// The units of all tables, one after another.
std::vector<UnitTotal> probe_own_samples(ForwardRunner& forward, const Batch& batch) {
  const std::vector<ProbeTable>& tables = forward.probe_layout().tables;
  std::vector<UnitTotal> totals;
  for (const ProbeTable& table : tables) totals.resize(totals.size() + table.units);

  const std::vector<SampleLength> lengths = probed_lengths(batch.global_lengths);
  Batch mine = forward.replica().own_samples(batch);
  mine.global_lengths = lengths;
  int64_t first = 0;
  for (const PassSize& size : probe_sizes(forward.replica())) {
    const auto [results, values] = forward.probe(mine.slice(first, size.samples), size);
    first += size.samples;
    auto total = totals.begin();
    for (size_t i = 0; i < tables.size(); ++i) {
      const std::span units(reinterpret_cast<const ops::UnitSummary*>(results.data() + tables[i].offset),
                            tables[i].units);
      for (const ops::UnitSummary& unit : units) {
        const int64_t live = std::llround(unit.live_fraction * static_cast<double>(values[i]));
        (total++)->merge({.min = unit.min, .max = unit.max, .live = live, .values = values[i]});
      }
    }
  }
  return totals;
}

std::vector<UnitTotal> merge_ranks(World& world, std::vector<UnitTotal> mine) {
  std::vector<UnitTotal> totals(mine.size());
  const std::string_view bytes(reinterpret_cast<const char*>(mine.data()), mine.size() * sizeof(UnitTotal));
  for (const std::string& theirs : world.all_gather(bytes, "a probe of the units")) {
    std::memcpy(mine.data(), theirs.data(), theirs.size());
    for (size_t unit = 0; unit < totals.size(); ++unit) totals[unit].merge(mine[unit]);
  }
  return totals;
}

// A ReLU that is off passes no gradient to what it is multiplied by. Such a pair collapses while many of its units
// still fire now and then, but hardly ever on both sides at once.
void pair_factors(Probe& probe, std::span<const Activation> activations) {
  for (size_t index = 0; index < activations.size(); ++index) {
    const std::optional<size_t> other = activations[index].multiplied_by;
    if (!other) continue;
    std::vector<float>& fractions = probe.activations[*other].live_fractions;
    std::ranges::transform(fractions, probe.activations[index].live_fractions, fractions.begin(), std::multiplies());
    probe.activations[index].live_fractions = fractions;
  }
}

}  // namespace

Probe probe(Runtime& runtime, const Batch& shard) {
  ForwardRunner& forward = runtime.forward();
  expect(shard.global_samples == forward.replica().workload.probe_samples, "the probe's batch size was compiled");
  const std::vector<UnitTotal> totals = merge_ranks(forward.world(), probe_own_samples(forward, shard));

  Probe result;
  auto total = totals.begin();
  const std::span tables(forward.probe_layout().tables);
  for (const ProbeTable& table : tables.first(tables.size() - (runtime.model().has_prediction() ? 1 : 0))) {
    const auto values = static_cast<double>(total->values);
    std::vector<float> live_fractions(table.units);
    for (float& live_fraction : live_fractions)
      live_fraction = static_cast<float>(static_cast<double>((total++)->live) / values);
    result.activations.push_back(
        {.layer = table.layer, .type = table.type, .live_fractions = std::move(live_fractions)});
  }
  for (; total != totals.end(); ++total) result.outputs.push_back({.min = total->min, .max = total->max});
  pair_factors(result, runtime.model().activations());
  return result;
}

}  // namespace lockstep
