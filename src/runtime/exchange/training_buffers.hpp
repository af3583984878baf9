#pragma once

#include "runtime/resources.hpp"

namespace lockstep {

/// Whether the update can be sliced, provided that the ranks share memory. Reproducible mode's gradient norm would
/// depend on where the slices are cut.
inline bool may_slice(const Workload& workload, const FlatLayout& flat) {
  return !workload.reproducible && flat.dense_end > 0;
}

/// The memory that a step sums its gradients and its records in, and the all-reduces over it.
struct TrainingBuffers {
  /// Collective.
  explicit TrainingBuffers(Resources& resources);

  /// Each rank then sums and updates only its own part of each dense bucket.
  bool is_sliced() const { return !peers.empty(); }

  std::unique_ptr<Buffer> gradients;
  std::span<std::byte* const> peers;  ///< Every rank's gradients, if the update is sliced.
  std::unique_ptr<Buffer> fixed_point_sums;
  std::unique_ptr<Buffer> flat_scratch;
  std::unique_ptr<Buffer> record_memory;
  Records records;  ///< Addresses on the device.

  std::vector<Reduction> bucket_reductions;
  Reduction record_reduction;
  Reduction effect_reduction;
  Reduction fence;
};

}  // namespace lockstep
