#include "lockstep/system/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "lockstep/system/cpu_quota.hpp"
#include "lockstep/system/descriptor.hpp"

namespace lockstep {
namespace {

// Empty if the process cannot be asked.
std::vector<int> cores_of(pid_t pid) {
  // One cpu_set_t holds 1,024 cores, and the kernel refuses a set that is smaller than its own.
  std::array<cpu_set_t, 8> sets{};
  if (::sched_getaffinity(pid, sizeof sets, sets.data()) != 0) return {};
  std::vector<int> cores;
  for (size_t core = 0; core < sizeof sets * 8; ++core) {
    if (CPU_ISSET_S(core, sizeof sets, sets.data())) cores.push_back(static_cast<int>(core));
  }
  return cores;
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  checked(::gethostname(name.data(), name.size() - 1), "read the host's name");
  return name.data();
}

std::vector<int> allowed_cores() { return cores_of(0); }

std::vector<int> launcher_cores() { return cores_of(::getppid()); }

int usable_cores() { return whole_cores(std::min(static_cast<double>(allowed_cores().size()), cpu_quota())); }

int whole_cores(double cores) { return std::max(1, static_cast<int>(cores + 1e-6)); }

std::optional<int> requested_threads() {
  constexpr long most = 1024;  // As for train.threads.
  const char* text = std::getenv("OMP_NUM_THREADS");
  if (text == nullptr) return std::nullopt;
  // Any further counts in a list are for nested regions.
  const long count = std::strtol(text, nullptr, 10);
  return count >= 1 ? std::optional(static_cast<int>(std::min(count, most))) : std::nullopt;
}

}  // namespace lockstep
