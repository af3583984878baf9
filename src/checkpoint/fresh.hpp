#pragma once

// --fresh. The old run goes to previous/run-N inside its own folder, since that folder may be a mount point, the
// working folder, or the home of the user's other files.

#include <filesystem>
#include <optional>

namespace lockstep {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* recovery_state_name = "ledger.json";
inline constexpr const char* init_from_copy_name = "init_from.copy.safetensors";
inline constexpr const char* model_files_copy_name = "init_from.copy.json";

/// Whether lockstep has trained here.
bool holds_a_run(const std::filesystem::path& run);

/// A file in `folder` that has the name of one of a run's, if there is one.
std::optional<std::filesystem::path> file_in_the_way(const std::filesystem::path& folder);

/// Whether a kill has interrupted `move_run_aside`. What is left is then no run that could be resumed.
bool is_half_moved(const std::filesystem::path& run);

/// Moves what lockstep wrote, and nothing else. Returns where to, if there was a run.
std::optional<std::filesystem::path> move_run_aside(const std::filesystem::path& run);

}  // namespace lockstep
