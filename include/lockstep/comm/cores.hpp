#pragma once

// How a job divides each host's cores among its ranks.

#include <vector>

#include "lockstep/comm/world.hpp"

namespace lockstep {

/// A rank's part of the cores that it may use, when each is divided among the host's ranks that share it, and so is
/// the host's `quota` of cores. It is below 1 when ranks outnumber cores.
double core_fraction(const std::vector<Member>& members, int rank, double quota);

/// This rank's `core_fraction`, rounded down: at least 1, and at most `requested_threads`.
int cores_of_rank(const World& world);

/// What `train.threads: "auto"` means: `requested_threads`, or else `cores_of_rank`. The leader warns if `mpirun` has
/// bound the ranks so that most of the host would idle.
int threads_for_rank(const World& world);

}  // namespace lockstep
