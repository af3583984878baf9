#pragma once

// Both leave out what is hidden or is a file manager's litter, follow links, and sort by bytes, so that the order is
// the same on every host.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/io/file_names.hpp"

namespace lockstep {

struct FolderEntries {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

FolderEntries list_folder(const std::filesystem::path& folder);

/// The files at any depth, relative to `folder`. A folder's own come before those of its subfolders.
std::vector<std::string> files_below(const std::filesystem::path& folder);

}  // namespace lockstep
