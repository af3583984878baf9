#pragma once

#include "lockstep/comm/world.hpp"

namespace lockstep {

/// Where a rank stands in its job. A forecast has no `World`, and makes one of these up.
struct Topology {
  int rank = 0;
  int ranks = 1;
  int host = 0;
  int hosts = 1;
  int host_rank = 0;
  int host_ranks = 1;
};

inline Topology topology_of(const World& world) {
  return {.rank = world.rank(),
          .ranks = world.size(),
          .host = world.members()[world.rank()].host_index,
          .hosts = world.host_count(),
          .host_rank = world.host_rank(),
          .host_ranks = world.host_size()};
}

}  // namespace lockstep
