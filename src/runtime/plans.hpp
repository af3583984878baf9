#pragma once

#include <map>
#include <vector>

#include "lockstep/comm/world.hpp"
#include "lockstep/compile/gradient_layout.hpp"
#include "lockstep/compile/plan.hpp"
#include "lockstep/device/backend.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"
#include "runtime/layouts.hpp"

namespace lockstep {

/// Cuts a rank's `samples` into the micro-batches that it trains on.
std::vector<Share> training_parts(const Workload& workload, int64_t samples);
/// The same for a pass without gradients.
std::vector<Share> forward_parts(const Workload& workload, int64_t samples);

/// Which tallies a rank fills. In reproducible mode each micro-batch has its own, so that the losses are summed in
/// one order on any number of ranks.
Share tally_slots(const Workload& workload, const Sharding& sharding, int64_t global_samples);

/// What every plan of the model binds first: inputs, targets, keys, and each parameter.
std::vector<ValueId> common_bindings(const ModelGraph& model);

/// Where a probe leaves the statistics of one activation's input or, last of all, of the model's output.
struct ProbeTable {
  std::string layer;
  std::string type;
  size_t offset = 0;
  int64_t units = 0;
  int64_t values_per_sample = 0;  ///< For each unit.
};

struct FiniteCheck {
  int64_t offset = 0;  ///< In the flat gradients.
  Plan plan;
};

/// Everything that one rank will ever run, compiled.
struct Plans {
  GradientLayout flat;
  InputLayout input;
  std::vector<ProbeTable> probe_tables;
  size_t probe_bytes = 0;

  // By the micro-batch's size. After the common bindings, they take:
  std::map<int64_t, Plan> training;    ///< a tally, and each gradient;
  std::map<int64_t, Plan> evaluation;  ///< a tally;
  std::map<int64_t, Plan> probing;     ///< each table.

  // Over the flat buffers. These run in the midst of a training plan, so they have scratch memory of their own.
  std::vector<Plan> accumulate;                        ///< By bucket, if a step has several micro-batches.
  std::vector<std::vector<FiniteCheck>> check_finite;  ///< By bucket. Each is empty unless ranks are flagged.
  Plan add_fixed_point;
  Plan from_fixed_point;
  Plan sum_squares;
  Plan decide;
  Plan update;

  size_t model_scratch_bytes() const;
  size_t flat_scratch_bytes() const;
};

Plans compile_plans(const Model& model, const Workload& workload, const World& world, Backend& backend);

}  // namespace lockstep
