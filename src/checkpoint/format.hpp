#pragma once

// The files of one checkpoint's folder.

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/checkpoint/checkpoint.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep {

/// The files are not what was written. Other errors, such as a missing permission, say nothing against them.
class Damage : public Error {
 public:
  explicit Damage(const std::string& problem) : Error(ExitCode::storage, problem) {}
};

/// Whether `folder` looks like one, good or damaged.
bool is_checkpoint(const std::filesystem::path& folder);

/// The average of the weights, if `folder` is a checkpoint that has one.
std::optional<std::filesystem::path> average_in(const std::filesystem::path& folder);

/// `folder` must exist. All is on the disk when this returns.
void write_checkpoint(const std::filesystem::path& folder, Checkpoint checkpoint);

/// Throws `Damage` if any byte has changed, and refuses a format newer than ours. The optimizer's state is checked even
/// where it is left out, so that all commands agree on which checkpoints are good. Without it, `model` is what was
/// evaluated: the average of the weights, if there is one.
Checkpoint read_checkpoint(const std::filesystem::path& folder, bool with_optimizer = true);

/// The same without the tensors, whose files are neither read nor checked.
Checkpoint read_checkpoint_without_tensors(const std::filesystem::path& folder);

/// Only what state.json holds.
Checkpoint read_checkpoint_state(const std::filesystem::path& folder);

}  // namespace lockstep
