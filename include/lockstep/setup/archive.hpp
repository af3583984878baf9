#pragma once

// Finding the archive of an exported model. Each function leaves options alone that need none, or have it already.

#include <cstdint>
#include <filesystem>

#include "lockstep/comm/world.hpp"
#include "lockstep/setup/options.hpp"

namespace lockstep {

/// Among a `RunIdentity`'s fingerprints.
inline constexpr const char* archive_fingerprint_key = "model.path";

uint64_t fingerprint_of(const pt2::Archive& archive);

/// Collective: for training. That is the config's archive, or the run's own copy if the run goes on.
RunOptions with_archive(World& world, RunOptions options, bool fresh);

/// Collective: for a model that was saved in `folder`, which is a run's, a checkpoint's or an incident's. Only the
/// leader needs the `fingerprint`.
RunOptions with_saved_archive(World& world, RunOptions options, const std::filesystem::path& folder,
                              uint64_t fingerprint);

}  // namespace lockstep
