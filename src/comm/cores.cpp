#include "lockstep/comm/cores.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "lockstep/system/cpu_quota.hpp"
#include "lockstep/system/machine.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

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

double core_fraction(const std::vector<Member>& members, int rank, double quota) {
  const Member& me = members[rank];
  double fraction = 0;
  for (const int core : me.cores) {
    const auto users = std::ranges::count_if(members, [&](const Member& member) {
      return member.host_index == me.host_index && std::ranges::binary_search(member.cores, core);
    });
    fraction += 1.0 / static_cast<double>(users);
  }
  const auto neighbours = std::ranges::count(members, me.host_index, &Member::host_index);
  return std::min(fraction, quota / static_cast<double>(neighbours));
}

int cores_of_rank(const World& world) {
  const int cores = whole_cores(core_fraction(world.members(), world.rank(), cpu_quota()));
  return std::min(cores, requested_threads().value_or(cores));
}

int threads_for_rank(const World& world) {
  if (world.is_leader()) warn_of_narrow_binding(world);
  return requested_threads().value_or(cores_of_rank(world));
}

}  // namespace lockstep
