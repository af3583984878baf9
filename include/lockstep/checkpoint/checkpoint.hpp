#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/events.hpp"
#include "lockstep/core/lazy_tensor.hpp"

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
  StateDict model;
  std::vector<HostTensor> optimizer;
  StateDict average;  ///< With `optimizer.ema_decay`: `model`, but with the averaged weights.
  RunIdentity identity;
  std::string state = "{}";  ///< The trainer's own, as JSON. Its numbers come back exactly.
  bool rollback_target = false;
  std::optional<int64_t> audited_step;  ///< The last that an audit has vouched for, if later ones await theirs.
  std::optional<double> eval_loss;      ///< If these very weights were evaluated.
  std::string data = "null";            ///< What the model knows of its data, as JSON. The oldest checkpoints lack it.
  /// Small files that lie beside the tensors, by their plain names: the data's encoding.
  std::map<std::string, std::string> files;

  bool operator==(const Checkpoint&) const = default;
};

/// "step-00000500": the name of a checkpoint's folder, and of an incident's.
std::string step_name(int64_t step);

enum class Pick {
  newest,
  best,  ///< The one with the lowest evaluation loss.
};

/// Reads `run`, without the optimizer's state: one checkpoint's folder, or a good checkpoint of a run folder. If it has
/// an average of the weights, that is its `model`. If the newest is worse than the best, `notices` hears of it. It
/// takes no lock and changes nothing, so the run may be training. A folder without such a checkpoint is
/// `ExitCode::bad_input`, and one with only damaged ones `ExitCode::storage`.
Checkpoint open_checkpoint(const std::filesystem::path& run, Listener& notices, Pick pick = Pick::newest);

}  // namespace lockstep
