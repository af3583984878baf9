#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "lockstep/checkpoint/recovery_state.hpp"

namespace lockstep {

/// What ledger.json holds.
struct LedgerFile {
  RecoveryState ledger;
  /// Set from when a rollback is decided until the checkpoints past this step have all been moved.
  std::optional<int64_t> rolling_back_to;
};

LedgerFile read_ledger(const std::filesystem::path& file);
void write_ledger(const std::filesystem::path& file, const LedgerFile& content);

}  // namespace lockstep
