#pragma once

#include <map>
#include <vector>

#include "lockstep/compile/compile.hpp"
#include "lockstep/device/backend.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"
#include "runtime/inspect/probe_plan.hpp"
#include "runtime/plan/flat_layout.hpp"
#include "runtime/step/layouts.hpp"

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

/// Whether an evaluation hands out the model's outputs: only where a sample has one target, which keeps them small.
inline bool evaluates_with_outputs(const Model& model) { return model.sample().target_elements() == 1; }

template <typename ConcreteOp>
Plan plan_of(ConcreteOp op, const std::vector<TensorType>& inputs, Backend& backend) {
  return compile_op(std::make_shared<ConcreteOp>(std::move(op)), inputs, backend);
}

FlatLayout lay_out(const Model& model, const Workload& workload);

struct FiniteCheck {
  int64_t offset = 0;  ///< In the flat gradients.
  Plan plan;
};

/// All that one rank will ever run but the update, compiled.
struct Plans {
  FlatLayout flat;
  InputLayout input;
  ProbeLayout probe;
  size_t output_bytes = 0;  ///< The most that a pass hands out.

  // By the micro-batch's size. After the common bindings, they take:
  std::map<int64_t, Plan> training;      ///< a tally, and each gradient;
  std::map<int64_t, Plan> accumulating;  ///< the same, but they add to the gradients of the step's earlier parts;
  std::map<int64_t, Plan> evaluation;    ///< a tally, and perhaps the outputs;
  std::map<int64_t, Plan> prediction;    ///< the outputs;
  std::map<int64_t, Plan> probing;       ///< each table.

  // Over the flat buffers. These run in the midst of a training plan, so they have scratch memory of their own.
  std::vector<std::vector<FiniteCheck>> check_finite;  ///< By bucket. Each is empty unless ranks are flagged.
  Plan add_fixed_point;
  Plan from_fixed_point;
  std::vector<Plan> gather_rows;  ///< For each small table.

  size_t model_scratch_bytes() const;
  size_t flat_scratch_bytes() const;
};

Plans compile_plans(const Model& model, const Workload& workload, const Sharding& sharding, Backend& backend);

}  // namespace lockstep
