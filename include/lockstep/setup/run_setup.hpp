#pragma once

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/guard/evidence.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// What a config comes to once its data is open. It is the same on every rank, and never changes.
struct RunSetup {
  RunOptions options;
  DataSets data;
  Model model;
  Sampler sampler;
  Schedule schedule;
  RunIdentity identity;
  Diagnosis eval_outliers;  ///< If the spike guard recovers, `data.eval` lacks them.
  /// With `train.full_ranks`: whether it matters which samples share a pass. If not, the ranks get equal shards.
  bool keeps_shards = false;

  int64_t total_steps() const { return schedule.total_steps; }
  /// The samples that the guards probe the model with; 0 if they never do.
  int64_t probe_samples() const;
  /// Its first batch, of at most so many samples, stands for the whole training data.
  Sampler typical_sampler(int64_t samples) const;
  Workload workload() const;
};

/// Whether something that happens each `every` steps, or with 0 never, happens after `step`.
constexpr bool is_due(int64_t step, int64_t every) { return every > 0 && step % every == 0; }

/// With this rank's threads, and its way to warn.
DataOptions data_options_on(const World& world, const RunOptions& options);

/// Refuses labels that the model cannot predict, now, and ids that it cannot look up, as they are read.
Dataset checked_against(const Model& model, const Dataset& data);

/// A refusal names the config.
Model fit_model(const RunOptions& options, DataFacts data);

/// Has the data read and split as the checkpoint with these small files was.
void follow_checkpoint(NamedFiles files, DataOptions& data);

/// Collective. The same options, but if the run in their folder has a checkpoint, the data is read as it reads it, and
/// passes are no larger than it has had.
RunOptions as_resumed(World& world, RunOptions options);

/// Collective: opens the data, fits the model to it, and checks that all ranks hold the same.
RunSetup open_setup(World& world, const RunOptions& options);

}  // namespace lockstep
