#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/data/encoding.hpp"
#include "lockstep/model/model.hpp"
#include "lockstep/runtime/workload.hpp"
#include "lockstep/setup/environment.hpp"

namespace lockstep {

/// Which trained model a command means.
struct RunChoice {
  std::string run;  ///< A run folder, or one checkpoint's folder.
  bool best = false;
  std::vector<std::string> overrides;  ///< To its config.
};

/// A trained model, with all that it takes to use it. The files that it was trained on may be gone.
struct SavedRun {
  std::filesystem::path folder;  ///< Of the run or of its checkpoint, wherever that is now.
  int64_t step = 0;
  RunOptions options;
  RunIdentity identity;
  Encoding encoding;
  std::string content_hashes;  ///< Of large data, as `ContentHashes` reads them.
  Model model;
  StateDict weights;  ///< Only the leader can read their values.

  /// One that trains nothing. The caller fills in `eval_samples` or `predict_samples`.
  Workload workload() const {
    return {.global_batch = options.train.global_batch,
            .micro_batch = options.train.micro_batch,
            .reproducible = options.train.reproducible};
  }
};

/// Collective. If the newest checkpoint is worse than the best, the terminal is told.
SavedRun open_run(const Environment& environment, const RunChoice& choice);

/// Collective: scores `saved` on `data`, which has the model's types and no label or id that it lacks.
EvalEvent evaluate_on(const Environment& environment, const SavedRun& saved, const Dataset& data);

/// Collective: scores a run on its own evaluation data.
EvalEvent evaluate_run(const Environment& environment, const RunChoice& choice);

}  // namespace lockstep
