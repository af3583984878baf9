#pragma once

#include <filesystem>

namespace lockstep {

/// How many cores' worth of time this process's control group may use (version 1 or 2), or infinity.
/// /proc and /sys are looked for under `root`.
double cpu_quota(const std::filesystem::path& root = "/");

}  // namespace lockstep
