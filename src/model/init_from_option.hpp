#pragma once

#include <filesystem>
#include <optional>

#include "lockstep/core/config.hpp"

namespace lockstep {

/// Reads `init_from` and `revision`. For a hub name it gives the snapshot's folder, while the resolved config keeps the
/// name and gains the commit. A run that `run_dir` holds keeps the commit that it began with, unless `fresh`.
std::optional<std::filesystem::path> read_init_from(const Section& model, const std::filesystem::path& run_dir,
                                                    bool fresh);

}  // namespace lockstep
