#include "train/diagnosis.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/runtime/inspection.hpp"

namespace lockstep {
namespace {

bool is_finite(std::span<const std::byte> batch, const TensorType& type, int64_t sample) {
  if (type.dtype != DType::f32) return true;
  const std::span values(reinterpret_cast<const float*>(batch.data()) + (sample * type.elements()), type.elements());
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Json examine_share(Runtime& runtime, const Task& task, int64_t step) {
  BatchReader reader(task.data.train, task.sampler, runtime.sharding());
  const Batch& batch = reader.read(step);
  Json findings{{"sample_ids", Json::array()}};
  for (int64_t sample = 0; sample < batch.samples; ++sample) {
    if (!is_finite(batch.inputs, task.model.input(), sample) ||
        !is_finite(batch.targets, task.model.target(), sample)) {
      findings["sample_ids"].push_back(batch.sample_ids[sample]);
    }
  }
  const std::vector<TensorRange> ranges = trace(runtime, batch);
  if (!ranges.empty() && ranges.back().nonfinite > 0) findings["tensor"] = ranges.back().name;
  return findings;
}

}  // namespace

Diagnosis diagnose(World& world, Runtime& runtime, const Task& task, const StepReport& report) {
  Json mine;
  world.together("diagnosing a step", [&] {
    if (report.ranks[world.rank()].nonfinite) mine = examine_share(runtime, task, report.step);
  });

  Diagnosis diagnosis;
  const std::vector<std::string> all = world.all_gather(mine.dump(), "the diagnosis of a step");
  for (int rank = 0; rank < world.size(); ++rank) {
    const Json findings = Json::parse(all[rank]);
    if (findings.is_null()) continue;
    const auto ids = findings["sample_ids"].get<std::vector<int64_t>>();
    // The lowest rank with a bad sample speaks for all, or else the lowest that was flagged.
    if (!diagnosis.rank || (diagnosis.sample_ids.empty() && !ids.empty())) {
      diagnosis.rank = rank;
      if (findings.contains("tensor")) diagnosis.tensor = findings["tensor"].get<std::string>();
    }
    diagnosis.sample_ids.insert(diagnosis.sample_ids.end(), ids.begin(), ids.end());
  }
  return diagnosis;
}

ReplicaHashes hash_replicas(World& world, const Runtime& runtime) {
  ReplicaHashes hashes;
  std::vector<uint64_t> mine;
  world.together("hashing the weights", [&] {
    for (const HostTensor& tensor : runtime.weights()) {
      hashes.tensors.push_back(tensor.name);
      mine.push_back(hash_bytes(tensor.bytes));
    }
  });
  const std::string_view bytes(reinterpret_cast<const char*>(mine.data()), mine.size() * sizeof(uint64_t));
  for (const std::string& theirs : world.all_gather(bytes, "the replica check")) {
    std::memcpy(hashes.by_rank.emplace_back(mine.size()).data(), theirs.data(), theirs.size());
  }
  return hashes;
}

}  // namespace lockstep
