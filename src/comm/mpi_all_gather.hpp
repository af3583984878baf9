#pragma once

#include <utility>
#include <vector>

#include "comm/mpi.hpp"
#include "lockstep/comm/communicator.hpp"
#include "lockstep/comm/world.hpp"

namespace lockstep {

/// An all-gather by messages, for ranks of one host that could not share their memory.
class MpiAllGather {
 public:
  MpiAllGather(World& world, MpiGroup host) : world_(world), host_(std::move(host)) {}

  /// Copies each shard from its owner to the same place on the other ranks.
  void all_gather(const Collective& collective);

 private:
  World& world_;
  MpiGroup host_;
  std::vector<Parcel> outgoing_;
  std::vector<Parcel> incoming_;
};

}  // namespace lockstep
