#include "comm/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

namespace lockstep {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

// No limit reads as "max" in version 2, and as -1 in version 1.
double quota_in(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : unlimited;
}

}  // namespace

double cpu_quota(const std::filesystem::path& root) {
  double least = unlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line reads "ID:CONTROLLERS:PATH", with no controllers in version 2.
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // The limits of the groups above count too, and a container sees its own group as the top one.
    std::filesystem::path folder = root / "sys/fs/cgroup" / controllers;
    least = std::min(least, quota_in(folder));
    for (const auto& part : std::filesystem::path(group).relative_path())
      least = std::min(least, quota_in(folder /= part));
  }
  return least;
}

}  // namespace lockstep
