#include "lockstep/train/diagnosis.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "lockstep/setup/as_in_file.hpp"
#include "train/recovery/layer_inputs.hpp"

namespace lockstep {
namespace {

constexpr double anything_finite = std::numeric_limits<float>::max();

struct Extreme {
  float value = 0;
  int64_t element = 0;
};

// The sample's value that is farthest from 0, or a NaN if it has one. A label, an id and what is `expected`
// count as 0.
Extreme extreme_of(const HostTensor& field, int64_t sample, ExpectedNonfinite expected) {
  Extreme extreme;
  if (field.type.dtype != DType::f32) return extreme;
  const int64_t elements = field.type.elements() / field.type.shape.front();
  const std::span values = field.values<float>().subspan(sample * elements, elements);
  for (int64_t i = 0; i < std::ssize(values) && !std::isnan(extreme.value); ++i) {
    if (expected.contains(values[i])) continue;
    if (std::isnan(values[i]) || std::abs(values[i]) > std::abs(extreme.value)) extreme = {values[i], i};
  }
  return extreme;
}

double sane_magnitude(const HostTensor& field, ExpectedNonfinite expected) {
  std::vector<double> magnitudes;
  for (int64_t sample = 0; sample < field.type.shape.front(); ++sample) {
    const float extreme = extreme_of(field, sample, expected).value;
    if (std::isfinite(extreme)) magnitudes.push_back(std::abs(extreme));
  }
  if (magnitudes.empty()) return anything_finite;
  std::ranges::sort(magnitudes);
  const double high = magnitudes[(magnitudes.size() - 1) * 9 / 10];
  return high > 0 ? std::min(100 * high, anything_finite) : anything_finite;
}

Diagnosis examine_shard(Runtime& runtime, const RunSetup& setup, const StepReport& report, int rank,
                        const SaneRange& sane) {
  BatchReader reader(setup.data.train, setup.sampler, setup.workload().sharding(rank, std::ssize(report.ranks)));
  const Batch& batch = reader.read(report.step);
  Diagnosis found = find_bad_samples(batch, setup.model, sane);
  // A rank's own flag may miss a few bad values in a large gradient, so every rank looks again.
  if (found.sample_ids.empty() && report.outcome == StepOutcome::nonfinite) {
    const std::vector<TensorRange> ranges = trace(runtime, batch);
    if (!ranges.empty() && ranges.back().nonfinite > 0) {
      found.tensor = ranges.back().name;
      if (setup.options.model.exported && !ranges.back().op.empty()) found.op = ranges.back().blame_op();
    }
  }
  if (found.tensor || report.ranks[rank].nonfinite) found.rank = rank;
  return found;
}

std::optional<std::string> first_bad_weight(const Runtime& runtime) {
  for (size_t parameter = 0; parameter < runtime.model().parameters().size(); ++parameter) {
    if (runtime.model().parameters()[parameter].is_constant()) continue;
    if (const LazyTensor tensor = runtime.weight(parameter); !tensor.is_finite()) return tensor.name;
  }
  return std::nullopt;
}

// In how many turns the replica check goes through the weights that checkpoints leave out.
int64_t turns_for_frozen(const Model& model) {
  constexpr size_t bytes_in_a_turn = size_t{512} << 20U;
  size_t bytes = 1;
  for (const Parameter& parameter : model.parameters()) bytes += parameter.origin ? parameter.device_bytes() : 0;
  return static_cast<int64_t>(divide_up(bytes, bytes_in_a_turn));
}

// The lowest rank with a bad sample speaks for all, or else the lowest that was flagged.
void merge(Diagnosis& all, const Diagnosis& next) {
  if (!all.rank || (all.sample_ids.empty() && !next.sample_ids.empty())) {
    all = next;
  } else {
    std::ranges::copy(next.sample_ids, std::back_inserter(all.sample_ids));
  }
}

// JSON has no NaN, so the value travels as its bits.
std::string to_text(const Diagnosis& found) {
  if (!found.rank) return "";
  return Json::array({found.tensor.value_or(""), found.sample_ids, std::bit_cast<uint64_t>(found.bad_value),
                      found.element, found.op})
      .dump();
}

Diagnosis from_text(const std::string& text, int rank) {
  if (text.empty()) return {};
  const Json fields = Json::parse(text);
  const auto tensor = fields[0].get<std::string>();
  return {.rank = rank,
          .tensor = tensor.empty() ? std::nullopt : std::optional(tensor),
          .sample_ids = fields[1].get<std::vector<int64_t>>(),
          .bad_value = std::bit_cast<double>(fields[2].get<uint64_t>()),
          .element = fields[3].get<int64_t>(),
          .op = fields[4].get<std::string>()};
}

std::vector<LazyTensor> replicated_tensors(const Runtime& runtime, int64_t turn) {
  std::vector<LazyTensor> tensors;
  const int64_t turns = turns_for_frozen(runtime.model());
  int64_t frozen = 0;
  for (size_t parameter = 0; parameter < runtime.model().parameters().size(); ++parameter) {
    LazyTensor weight = runtime.weight(parameter);
    if (!weight.origin || frozen++ % turns == turn % turns) tensors.push_back(std::move(weight));
    if (std::optional<LazyTensor> average = runtime.average(parameter)) {
      average->name += ".ema";
      tensors.push_back(std::move(*average));
    }
  }
  return tensors;
}

}  // namespace

SaneRange sane_range(const Batch& typical, const Model& model) {
  SaneRange sane;
  const std::vector<HostTensor> fields = layer_fields(typical, model);
  for (size_t field = 0; field < fields.size(); ++field) {
    sane.limits.push_back(sane_magnitude(fields[field], model.expected_nonfinite(field)));
  }
  return sane;
}

Diagnosis find_bad_samples(const Batch& batch, const Model& model, const SaneRange& sane) {
  const std::vector<HostTensor> fields = layer_fields(batch, model);
  Diagnosis found;
  for (int64_t sample = 0; sample < batch.samples; ++sample) {
    for (size_t field = 0; field < fields.size(); ++field) {
      const Extreme extreme = extreme_of(fields[field], sample, model.expected_nonfinite(field));
      if (std::abs(extreme.value) <= (sane.limits.empty() ? anything_finite : sane.limits[field])) continue;
      if (found.sample_ids.empty()) {
        found.tensor = fields[field].name;
        found.bad_value = extreme.value;
        found.element = extreme.element;
      }
      found.sample_ids.push_back(batch.sample_ids[sample]);
      break;
    }
  }
  return found;
}

Diagnosis diagnose(World& world, Runtime& runtime, const RunSetup& setup, const StepReport& report,
                   const SaneRange& sane) {
  if (report.weights_nonfinite && setup.options.guards.nonfinite != GuardPolicy::warn)
    return {.tensor = first_bad_weight(runtime)};
  Diagnosis diagnosis;
  if (report.outcome == StepOutcome::applied) {
    for (int rank = 0; rank < world.size(); ++rank) {
      world.advance("looking for bad samples");
      merge(diagnosis, examine_shard(runtime, setup, report, rank, sane));
    }
    return as_in_file(diagnosis, setup.data.train, setup);
  }
  Diagnosis mine;
  world.together("diagnosing a step", [&] { mine = examine_shard(runtime, setup, report, world.rank(), sane); });
  const std::vector<std::string> all = world.all_gather(to_text(mine), "the diagnosis of a step");
  for (int rank = 0; rank < world.size(); ++rank) merge(diagnosis, from_text(all[rank], rank));
  return as_in_file(diagnosis, setup.data.train, setup);
}

StepReport run_step(Executor& executor, const Batch& batch, const StepRequest& request) {
  StepReport report;
  do {
    executor.submit(batch, request);
    report = executor.next_report();
  } while (report.outcome == StepOutcome::rescale);
  return report;
}

StepReport measure_step(Executor& executor, const Batch& batch) {
  // Every loss is over this limit, so the device applies nothing.
  return run_step(executor, batch, {.limits = {.max_loss = -std::numeric_limits<double>::infinity()}});
}

ReplicaHashes hash_replicas(World& world, const Runtime& runtime, int64_t turn) {
  ReplicaHashes hashes;
  std::vector<uint64_t> mine;
  world.together("hashing the weights", [&] {
    for (const LazyTensor& tensor : replicated_tensors(runtime, turn)) {
      hashes.tensors.push_back(tensor.name);
      mine.push_back(tensor.hash());
    }
  });
  const std::string_view bytes(reinterpret_cast<const char*>(mine.data()), mine.size() * sizeof(uint64_t));
  for (const std::string& theirs : world.all_gather(bytes, "the replica check")) {
    std::memcpy(hashes.by_rank.emplace_back(mine.size()).data(), theirs.data(), theirs.size());
  }
  return hashes;
}

uint64_t hash_weights(World& world, const Runtime& runtime) {
  std::vector<uint64_t> hashes;
  for (const LazyTensor& tensor : replicated_tensors(runtime, 0)) {
    world.advance("hashing the weights");
    hashes.push_back(tensor.hash());
  }
  return hash_bytes(std::as_bytes(std::span(hashes)));
}

}  // namespace lockstep
