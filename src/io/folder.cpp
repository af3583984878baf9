#include "lockstep/io/folder.hpp"

#include <algorithm>
#include <array>

#include "lockstep/core/error.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int deepest = 32;
constexpr std::array<std::string_view, 6> litter{"Thumbs.db", "desktop.ini", "__MACOSX",
                                                 "@eaDir",    "Icon\r",      "__pycache__"};

void collect_files(const fs::path& root, const std::string& prefix, int depth, std::vector<std::string>& files) {
  if (depth > deepest) {
    refuse("{} has folders more than {} deep, at {}.\n  Does a link lead back into it?", root.string(), deepest,
           prefix);
  }
  const FolderEntries entries = list_folder(root / prefix);
  for (const std::string& file : entries.files) files.push_back(prefix + file);
  for (const std::string& folder : entries.folders) collect_files(root, prefix + folder + '/', depth + 1, files);
}

}  // namespace

FolderEntries list_folder(const fs::path& folder) try {
  FolderEntries entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string& path = entry.path().native();
    const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
    if (name.starts_with('.') || std::ranges::count(litter, name) > 0) continue;
    // A link to nothing counts as a file, so that whoever reads it says so.
    std::error_code dangling;
    (entry.is_directory(dangling) ? entries.folders : entries.files).emplace_back(name);
  }
  std::ranges::sort(entries.files);
  std::ranges::sort(entries.folders);
  return entries;
} catch (const fs::filesystem_error& error) {
  refuse("cannot read the folder {}: {}", folder.string(), error.code().message());
}

std::vector<std::string> files_below(const fs::path& folder) {
  std::vector<std::string> files;
  collect_files(folder, "", 0, files);
  return files;
}

}  // namespace lockstep
