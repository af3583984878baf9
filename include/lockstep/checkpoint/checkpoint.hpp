#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/host_tensor.hpp"

namespace lockstep {

/// What a resume compares.
struct RunIdentity {
  std::string config = "{}";  ///< The resolved config, as JSON.
  /// A hash of each data set's content, under its key in the config: "data.train", "data.eval".
  std::map<std::string, uint64_t> fingerprints;

  bool operator==(const RunIdentity&) const = default;
};

struct Checkpoint {
  int64_t step = 0;
  std::vector<HostTensor> model;
  std::vector<HostTensor> optimizer;
  RunIdentity identity;
  std::string state = "{}";  ///< The trainer's own, as JSON. Its numbers come back exactly.
  bool rollback_target = false;
  std::optional<double> eval_loss;  ///< If these very weights were evaluated.

  bool operator==(const Checkpoint&) const = default;
};

/// Reads `run`: one checkpoint's folder, or a run folder's newest good checkpoint. It takes no lock and changes
/// nothing, so the run may be training. A folder without a checkpoint is `ExitCode::bad_input`, and one with only
/// damaged ones `ExitCode::storage`.
Checkpoint open_checkpoint(const std::filesystem::path& run, Listener& notices);

}  // namespace lockstep
