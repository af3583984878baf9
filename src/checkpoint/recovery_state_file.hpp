#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "lockstep/checkpoint/recovery_state.hpp"

namespace lockstep {

/// What ledger.json holds.
struct RecoveryStateFile {
  RecoveryState recovery;
  /// Set from when a rollback is decided until the checkpoints past this step have all been moved.
  std::optional<int64_t> rolling_back_to;
};

RecoveryStateFile read_recovery_state(const std::filesystem::path& file);
void write_recovery_state(const std::filesystem::path& file, const RecoveryStateFile& content);

}  // namespace lockstep
