#include "checkpoint/disk.hpp"

#include <algorithm>

#include "lockstep/core/files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

void check(const std::error_code& cause, std::string_view verb, const fs::path& path) {
  if (cause) fail(ExitCode::storage, "cannot {} {}: {}", verb, path.string(), cause.message());
}

void sync_parent(const fs::path& path) { sync_folder(fs::absolute(path).parent_path()); }

}  // namespace

bool is_present(const fs::path& path) {
  std::error_code cause;
  const bool present = fs::exists(path, cause);
  check(cause, "read", path);
  return present;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  if (!is_present(folder)) return names;
  std::error_code cause;
  for (fs::directory_iterator entry(folder, cause); !cause && entry != fs::end(entry); entry.increment(cause)) {
    names.push_back(entry->path().filename().string());
  }
  check(cause, "list", folder);
  std::ranges::sort(names);
  return names;
}

void make_folder(const fs::path& folder) {
  if (is_present(folder)) return;
  make_folder(fs::absolute(folder).parent_path());
  std::error_code cause;
  fs::create_directory(folder, cause);
  check(cause, "make the folder", folder);
  sync_parent(folder);
}

void move_path(const fs::path& from, const fs::path& to) {
  std::error_code cause;
  fs::rename(from, to, cause);
  check(cause, fmt::format("move {} to", from.string()), to);
  sync_parent(to);
  if (from.parent_path() != to.parent_path()) sync_parent(from);
}

fs::path move_into(const fs::path& path, const fs::path& folder) {
  make_folder(folder);
  fs::path place = folder / path.filename();
  for (int copy = 2; is_present(place); ++copy) place = folder / fmt::format("{}.{}", path.filename().string(), copy);
  move_path(path, place);
  return place;
}

}  // namespace lockstep
