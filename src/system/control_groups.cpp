#include "system/control_groups.hpp"

#include <fstream>

namespace lockstep {
namespace {

bool lists(const std::string& controllers, const std::string& controller) {
  return ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
}

// In version 1, a mount is named after its controllers, but not always in the order in which the kernel lists them.
std::filesystem::path mount_of(const std::filesystem::path& mounts, const std::string& controller) {
  std::error_code absent;
  for (const std::filesystem::path& mount : std::filesystem::directory_iterator(mounts, absent)) {
    if (lists(mount.filename(), controller)) return mount;
  }
  return mounts / controller;
}

}  // namespace

std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root, const std::string& controller) {
  std::vector<std::filesystem::path> folders;
  const std::filesystem::path mounts = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line reads "ID:CONTROLLERS:PATH", with no controllers in version 2.
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() && !lists(controllers, controller)) continue;
    // The limits of the groups above count too, and a container sees its own group as the top one.
    folders.push_back(controllers.empty() ? mounts : mount_of(mounts, controller));
    for (const auto& part : std::filesystem::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace lockstep
