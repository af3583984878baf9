#pragma once

// Changes to folders that survive a power cut once they return. Every failure is `ExitCode::storage`.

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

/// Fails if that cannot be known, as without permission: unreadable must never pass for absent.
bool is_present(const std::filesystem::path& path);

/// The names in `folder`, sorted; none if it is absent.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// With its parents.
void make_folder(const std::filesystem::path& folder);

void move_path(const std::filesystem::path& from, const std::filesystem::path& to);

/// Moves `path` into `folder`, adding a number to its name if that is taken, and returns where it now is.
std::filesystem::path move_into(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace lockstep
