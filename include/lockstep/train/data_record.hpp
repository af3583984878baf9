#pragma once

#include <optional>

#include "lockstep/data/passes.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {

/// What a run's checkpoints keep of its data: the encoding, the split, and the hashes of large files.
class DataRecord {
 public:
  /// Collective. Refuses large files whose content may not be that of `saved`, or is not that of rank 0's.
  void check(World& world, const RunSetup& setup, const std::optional<Checkpoint>& saved);
  /// On the leader: goes on hashing while the run trains.
  void begin();
  /// On the leader: the small files of a checkpoint.
  NamedFiles files(World& world, const RunSetup& setup);

 private:
  void check_other_hosts(World& world, const RunSetup& setup);

  std::optional<ContentHashes> hashes_;
};

}  // namespace lockstep
