#include "lockstep/comm/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <set>

#include "lockstep/system/cpu_quota.hpp"
#include "lockstep/system/descriptor.hpp"
#include "lockstep/system/say.hpp"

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

int whole_cores(double cores) { return std::max(1, static_cast<int>(cores + 1e-6)); }

void warn_of_narrow_binding(const World& world) {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return;
  std::set<int> used;
  for (const Member& member : world.members()) {
    if (member.host_index == 0) used.insert(member.cores.begin(), member.cores.end());
  }
  const size_t offered = launcher_cores().size();
  if (2 * used.size() >= offered) return;
  say_warning(
      fmt::format("mpirun has bound this host's ranks to {} of its {} cores.\n"
                  "  To use them all, pass it --bind-to none, or use scripts/lockstep-run.",
                  used.size(), offered));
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

double core_share(const std::vector<Member>& members, int rank, double quota) {
  const Member& me = members[rank];
  double share = 0;
  for (const int core : me.cores) {
    const auto users = std::ranges::count_if(members, [&](const Member& member) {
      return member.host_index == me.host_index && std::ranges::binary_search(member.cores, core);
    });
    share += 1.0 / static_cast<double>(users);
  }
  const auto neighbours = std::ranges::count(members, me.host_index, &Member::host_index);
  return std::min(share, quota / static_cast<double>(neighbours));
}

std::optional<int> requested_threads() {
  constexpr long most = 1024;  // As for train.threads.
  const char* text = std::getenv("OMP_NUM_THREADS");
  if (text == nullptr) return std::nullopt;
  // Any further counts in a list are for nested regions.
  const long count = std::strtol(text, nullptr, 10);
  return count >= 1 ? std::optional(static_cast<int>(std::min(count, most))) : std::nullopt;
}

int cores_of_rank(const World& world) {
  const int cores = whole_cores(core_share(world.members(), world.rank(), cpu_quota()));
  return std::min(cores, requested_threads().value_or(cores));
}

int threads_for_rank(const World& world) {
  if (world.is_leader()) warn_of_narrow_binding(world);
  return requested_threads().value_or(cores_of_rank(world));
}

}  // namespace lockstep
