#pragma once

// incidents/step-00000123/ holds all that it takes to run one step again, without the run folder or the data set:
// incident.json, model.safetensors, and the global batch in batch.safetensors. Only the frozen weights of a LoRA run
// stay in its folder.

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/lazy_tensor.hpp"
#include "lockstep/core/step_report.hpp"
#include "lockstep/data/batch.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// Whether fewer than a few incidents with this guard and cause are in `run_dir`, and none of this step.
bool incident_wanted(const std::filesystem::path& run_dir, const GuardEvent& event);
/// Returns the incident's folder, from `run_dir` on. Only its owner can read it, since it holds samples.
/// A failure leaves nothing of it.
std::filesystem::path save_incident(const std::filesystem::path& run_dir, const RunSetup& setup,
                                    const GuardEvent& event, const StepReport& report, const StateDict& weights);

struct Incident {
  int64_t step = 0;
  std::string guard;
  std::string message;
  double loss = 0;  ///< NaN if it was not finite, as is `grad_norm`.
  double grad_norm = 0;
  int64_t micro_batch = 1;  ///< The most samples that a rank ran at once.
  RunOptions options;       ///< The run's, but for its files.
  uint64_t archive = 0;     ///< The fingerprint of an exported model's.
  DataFacts data;
  StateDict weights;
  SampleArrays samples;
  HostTensor keys;
  HostTensor sample_ids;
  std::vector<SampleLength> lengths;  ///< If they are uneven.

  /// The whole global batch, as a lone rank's shard.
  Batch batch() const;
};

Incident open_incident(const std::filesystem::path& folder);

}  // namespace lockstep
