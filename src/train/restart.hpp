#pragma once

#include <filesystem>

#include "lockstep/comm/world.hpp"
#include "lockstep/observe/handover.hpp"

namespace lockstep {

/// Collective. Fails with `ExitCode::storage` unless `run_dir`, on rank 0's host, is the folder that the launcher's job
/// has been using. Otherwise a restart could begin a new run there, or go on from a stale copy.
void require_same_folder(World& world, const Handover& handover, const std::filesystem::path& run_dir,
                         Listener& notices);

}  // namespace lockstep
