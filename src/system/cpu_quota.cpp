#include "lockstep/system/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <limits>

#include "system/control_groups.hpp"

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
  for (const std::filesystem::path& folder : control_groups(root, "cpu")) least = std::min(least, quota_in(folder));
  return least;
}

}  // namespace lockstep
